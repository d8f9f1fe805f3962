"""Our embedding of a real clip is what each library's own pipeline gives."""

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image

from actbench import read_frames
from actbench.encoders.build import resolve
from actbench.encoders.frozen import TextTower
from actbench.representations.embeddings import clip_indices, spatial_crops
from tests.encoders.embedding import embed
from tests.encoders.small_models import save_small_model, small_model, small_tokenizer

EVENLY = [4, 12, 20, 28, 36]  # of 40 frames
TEXTS = ["golf", "brush hair", "climb stairs"]


@pytest.fixture(scope="module")
def frames(data):
    frames = read_frames(sorted((data / "jhmdb" / "videos" / "golf").iterdir())[0])
    assert frames.shape == (40, 240, 320, 3)
    return frames


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def assert_equal(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=2e-4)


def processed(processor, frames):
    return next(iter(processor(list(frames), return_tensors="pt").values()))


@pytest.mark.parametrize(
    ("family", "indices", "features"),
    [
        ("clip", EVENLY, lambda model, x: model.get_image_features(x).pooler_output),
        ("siglip", EVENLY, lambda model, x: model.get_image_features(x).pooler_output),
        ("vit", EVENLY, lambda model, x: model(x).last_hidden_state[:, 0]),
        ("vit-classifier", EVENLY, lambda model, x: model.vit(x).last_hidden_state[:, 0]),
        ("videomae", [14, 18, 22, 26], lambda model, x: model(x).last_hidden_state.mean(1)),
        (
            "videomae-classifier",
            [14, 18, 22, 26],
            lambda model, x: model.fc_norm(model.videomae(x).last_hidden_state.mean(1)),
        ),
        ("timesformer", [5, 15, 25, 35], lambda model, x: model(x).last_hidden_state[:, 0]),
        ("vivit", [17, 19, 21, 23], lambda model, x: model(x).last_hidden_state[:, 0]),
        ("vjepa2", [14, 18, 22, 26], lambda model, x: model(x).last_hidden_state.mean(1)),
    ],
)
def test_each_family_of_transformers(tmp_path, frames, family, indices, features):
    model, processor = small_model(family)
    ours = embed(frames, save_small_model(family, tmp_path))
    assert_equal(ours, features(model, processed(processor, frames[indices])))


@pytest.mark.parametrize(
    ("family", "features"),
    [
        ("naflex", lambda model, x: model.get_image_features(**x).pooler_output),
        ("naflex-vision", lambda model, x: model(**x).pooler_output),
        ("naflex-classifier", lambda model, x: model(**x).logits),
    ],
)
def test_naflex_keeps_the_shape_of_a_frame(tmp_path, frames, family, features):
    model, processor = small_model(family)
    model.classifier = torch.nn.Identity()
    folder = save_small_model(family, tmp_path)
    for shaped in (frames, frames[:, :, :70]):
        theirs = features(model, processor(list(shaped[EVENLY]), return_tensors="pt"))
        assert_equal(embed(shaped, folder), theirs)


def test_a_masked_autoencoder_sees_every_patch(tmp_path, frames):
    folder = save_small_model("mae", tmp_path)
    assert_equal(embed(frames, folder), embed(frames, folder))


def test_the_logits_of_clip_and_of_xclip(tmp_path, frames):
    texts = small_tokenizer()(TEXTS, padding=True, return_tensors="pt")
    for family, indices, stride in [("clip", [20], 0), ("xclip", [5, 15, 25, 35], "auto")]:
        model, processor = small_model(family)
        folder = save_small_model(family, tmp_path / family)
        tower = TextTower(resolve(folder), "cpu")
        embeddings = embed(frames, folder, frames=len(indices), stride=stride)
        theirs = model(**texts, pixel_values=processed(processor, frames[indices]))
        assert_equal(
            tower.logits(embeddings, tower.embed(TEXTS)[:, None]), theirs.logits_per_text[:, 0]
        )


@pytest.mark.slow
@pytest.mark.long
def test_xclip_from_the_hub(frames):
    name = "microsoft/xclip-base-patch32"
    model = transformers.AutoModel.from_pretrained(name, use_kernels=False)
    processor = transformers.AutoProcessor.from_pretrained(name)
    clip = list(frames[2::5])
    theirs = model(**processor(text=TEXTS, videos=clip, return_tensors="pt", padding=True))
    ours = embed(frames, name)
    assert_equal(ours[:, 0] / np.linalg.norm(ours[:, 0]), theirs.video_embeds)
    tower = TextTower(resolve(name), "cpu")
    logits = tower.logits(ours, tower.embed(TEXTS)[:, None])
    assert_equal(logits, theirs.logits_per_video[0])
    assert TEXTS[logits.argmax()] == "golf"
    fastest = torch.from_numpy(embed(frames, name, precision="auto")[:, 0])
    assert torch.cosine_similarity(fastest, theirs.video_embeds) > 0.999


@pytest.mark.slow
def test_timm_by_its_name_on_the_hub(frames):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    theirs = model(transform(Image.fromarray(frames[20]))[None])
    assert_equal(embed(frames, "timm/resnet18.a1_in1k", frames=1), theirs)


@pytest.mark.slow
def test_torchvision_with_a_file_of_weights(tmp_path, frames):
    model = torchvision.models.video.mc3_18(num_classes=7).eval()
    torch.save(model.state_dict(), tmp_path / "w.pth")
    model.fc = torch.nn.Identity()
    transform = torchvision.models.video.MC3_18_Weights.KINETICS400_V1.transforms()
    clip = torch.from_numpy(frames[[19, 21]]).permute(0, 3, 1, 2).contiguous()
    ours = embed(frames, "mc3_18", weights=str(tmp_path / "w.pth"), frames=2)
    assert_equal(ours, model(transform(clip)[None]))


def test_clips_and_crops_are_views_of_their_own(tmp_path, frames):
    folder = save_small_model("videomae", tmp_path)
    views = embed(frames, folder, clips=2, crops=3, stride=1)
    assert len(views) == 6
    assert_equal(views[5:], embed(frames[27:31, :, 80:], folder, stride=1))


@pytest.mark.parametrize(
    ("length", "stride", "clips", "expected"),
    [
        (12, 0, 1, [[2, 6, 10]]),
        (12, 0, 2, [[1, 5, 9], [3, 7, 11]]),
        (12, 2, 2, [[2, 4, 6], [6, 8, 10]]),
        (5, 2, 1, [[0, 2, 4]]),
        (2, 4, 1, [[0, 1, 1]]),
    ],
)
def test_which_frames_a_clip_has(length, stride, clips, expected):
    assert clip_indices(length, frames=3, stride=stride, clips=clips).tolist() == expected


def test_the_crops_of_an_upright_video_run_downwards():
    frames = np.arange(8).reshape(1, 4, 2, 1)
    assert [crop[0, 0, 0, 0] for crop in spatial_crops(frames, 3)] == [0, 2, 4]
