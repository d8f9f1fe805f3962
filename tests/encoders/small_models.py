"""transformers' architectures at a few thousand random weights, saved as a user would save one."""

import copy
import json
import string
from pathlib import Path

import torch

TOWER = {
    "hidden_size": 24,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
VISION = TOWER | {"image_size": 32, "patch_size": 16}
LETTERS = [*string.ascii_lowercase, "."]
TOKENS = [*LETTERS, *(f"{letter}</w>" for letter in LETTERS), "<|startoftext|>", "<|endoftext|>"]
TEXT = TOWER | {
    "vocab_size": len(TOKENS),
    "bos_token_id": len(TOKENS) - 2,
    "eos_token_id": len(TOKENS) - 1,
}
SIZES = {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}
SQUARE = {"size": {"height": 32, "width": 32}}
VIDEO = VISION | {"num_frames": 4}
MIT = {"mit_hidden_size": 16, "mit_intermediate_size": 16, "mit_num_attention_heads": 2}
TWO_TOWERS = {"text_config": TEXT, "vision_config": VISION, "projection_dim": 16}
VJEPA = TOWER | {
    "crop_size": 32,
    "frames_per_clip": 4,
    "pred_hidden_size": 24,
    "pred_num_hidden_layers": 1,
    "pred_num_attention_heads": 2,
}
NAFLEX = TOWER | {"num_patches": 16, "patch_size": 16}
PRISM_LAYERS = {"num_spatial_layers": 1, "num_temporal_layers": 1, "num_auxiliary_layers": 1}
PRISM = TOWER | PRISM_LAYERS | {"image_size": 32, "num_frames": 4, "tubelet_size": [1, 16, 16]}
PE_TOWER = TOWER | {"head_dim": 12}
PE_TEXT = TEXT | {"pad_token_id": len(TOKENS) - 1, "cls_token_id": 0, "sep_token_id": 0}
PE_VIDEO = PE_TOWER | {
    "vision_config": {
        "architecture": "vit_pe_core_tiny_patch16_384",
        "num_classes": 8,
        "model_args": {"img_size": 32, "depth": 1, "embed_dim": 48},
    }
}
PE_CODEC = {"downsampling_ratios": [2], "encoder_hidden_size": 4, "codebook_dim": 4}
PE_PARTS = {"video_config": PE_VIDEO, "audio_config": PE_TOWER | {"dac_config": PE_CODEC}}
PE_SIZES = SQUARE | {"do_resize": True, "do_rescale": True}

# The model's class and config, then the processor's class and settings.
FAMILIES = {
    "clip": ("CLIPModel", TWO_TOWERS, "CLIPImageProcessor", SIZES),
    "siglip": ("SiglipModel", TWO_TOWERS, "SiglipImageProcessor", SQUARE),
    "siglip-classifier": (
        "SiglipForImageClassification",
        TWO_TOWERS,
        "SiglipImageProcessor",
        SQUARE,
    ),
    "naflex": (
        "Siglip2Model",
        {"text_config": TEXT, "vision_config": NAFLEX},
        "Siglip2ImageProcessor",
        {"max_num_patches": 16},
    ),
    "naflex-vision": (
        "Siglip2VisionModel",
        NAFLEX,
        "Siglip2ImageProcessor",
        {"max_num_patches": 16},
    ),
    "naflex-classifier": (
        "Siglip2ForImageClassification",
        {"text_config": TEXT, "vision_config": NAFLEX},
        "Siglip2ImageProcessor",
        {"max_num_patches": 16},
    ),
    "videoprism": (
        "VideoPrismClipModel",
        {"text_config": TEXT, "vision_config": PRISM},
        "LlavaOnevisionVideoProcessor",
        SQUARE,
    ),
    "pe-video": (
        "PeVideoModel",
        {"text_config": PE_TEXT, "video_config": PE_VIDEO},
        "PeVideoVideoProcessor",
        PE_SIZES,
    ),
    "pe-audio-video": (
        "PeAudioVideoModel",
        {"text_config": PE_TEXT, "audio_video_config": PE_TOWER | PE_PARTS},
        "PeVideoVideoProcessor",
        PE_SIZES,
    ),
    "xclip": (
        "XCLIPModel",
        TWO_TOWERS | {"vision_config": VIDEO | MIT},
        "VideoMAEImageProcessor",
        SIZES,
    ),
    "vit": ("ViTModel", VISION, "ViTImageProcessor", SQUARE),
    "vit-classifier": ("ViTForImageClassification", VISION, "ViTImageProcessor", SQUARE),
    "mae": ("ViTMAEModel", VISION, "ViTImageProcessor", SQUARE),
    "videomae": ("VideoMAEModel", VIDEO, "VideoMAEImageProcessor", SIZES),
    "videomae-classifier": (
        "VideoMAEForVideoClassification",
        VIDEO | {"id2label": {0: "abseiling", 1: "zumba"}},
        "VideoMAEImageProcessor",
        SIZES,
    ),
    "timesformer": ("TimesformerModel", VIDEO, "VideoMAEImageProcessor", SIZES),
    "vivit": ("VivitModel", VIDEO, "VivitImageProcessor", SIZES),
    "vivit-classifier": (
        "VivitForVideoClassification",
        VIDEO | {"num_labels": 400},
        "VivitImageProcessor",
        SIZES,
    ),
    "vjepa2": ("VJEPA2Model", VJEPA, "VJEPA2VideoProcessor", {"crop_size": 32}),
}


def small_model(family, seed=0):
    """The model and its processor."""
    import transformers

    model_name, config, processor_name, settings = FAMILIES[family]
    cls = getattr(transformers, model_name)
    torch.manual_seed(seed)
    model = cls(cls.config_class(**copy.deepcopy(config))).eval()
    for parameter in model.parameters():  # some start as constants, and would hide a mistake
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model, getattr(transformers, processor_name)(**settings)


def small_tokenizer():
    import transformers

    return transformers.CLIPTokenizer(vocab={t: i for i, t in enumerate(TOKENS)}, merges=[])


def save_small_model(family, folder, seed=0):
    for part in small_model(family, seed):
        part.save_pretrained(folder)
    if "text_config" in FAMILIES[family][1]:
        small_tokenizer().save_pretrained(folder)
    return str(folder)


def change_config(folder, **values):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | values))
