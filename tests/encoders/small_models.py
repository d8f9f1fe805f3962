"""transformers' architectures at a few thousand random weights, saved as a user would save one."""

import string

import torch

TOWER = {
    "hidden_size": 24,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
VISION = TOWER | {"image_size": 32, "patch_size": 16}
LETTERS = [*string.ascii_lowercase, "."]
TOKENS = [*LETTERS, *(f"{each}</w>" for each in LETTERS), "<|startoftext|>", "<|endoftext|>"]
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

# The model's class and config, then the processor's class and settings.
FAMILIES = {
    "clip": ("CLIPModel", TWO_TOWERS, "CLIPImageProcessor", SIZES),
    "siglip": ("SiglipModel", TWO_TOWERS, "SiglipImageProcessor", SQUARE),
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
    "vjepa2": ("VJEPA2Model", VJEPA, "VJEPA2VideoProcessor", {"crop_size": 32}),
}


def small_model(family, seed=0):
    """The model and its processor."""
    import transformers

    model_name, config, processor_name, settings = FAMILIES[family]
    cls = getattr(transformers, model_name)
    torch.manual_seed(seed)
    model = cls(cls.config_class(**config)).eval()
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
