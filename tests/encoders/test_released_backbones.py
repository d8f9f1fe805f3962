"""The keys of 8cef64a stay, except for the models that now get other texts or frames."""

import json
from pathlib import Path

import pytest

from actbench._utils.records import digest, key_values
from actbench.encoders.build import resolve
from actbench.experiment.variants import make_entries


@pytest.fixture
def key(tmp_path, monkeypatch):
    """Gives the digest of all that a method's settings add to a key, for a model's config."""
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()

    def key(method, config, tokenizer=""):
        Path("model/config.json").write_text(json.dumps(config))
        Path("model/tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer}))
        (variant,) = make_entries([f"{method}[backbone=./model]"])
        return digest([key_values(variant.parameters), variant.input_keys(None)])[:8]

    return key


@pytest.mark.parametrize(
    ("method", "family", "tokenizer", "released", "stays"),
    [
        ("zero-shot", "clip", "CLIPTokenizer", "fac0a59f", True),
        ("zero-shot", "xclip", "CLIPTokenizer", "d52c6fe2", True),
        ("zero-shot", "siglip", "SiglipTokenizer", "0dfc89fe", True),
        ("zero-shot", "siglip", "GemmaTokenizer", "b9877b6e", False),
        ("probe", "siglip", "GemmaTokenizer", "f6cb0025", True),
        ("zero-shot", "videoprism", "VideoPrismTokenizer", "eb9e5574", False),
        ("probe", "videoprism", "VideoPrismTokenizer", "16b428a8", True),
    ],
)
def test_cleaned_texts_have_new_keys(key, method, family, tokenizer, released, stays):
    config = {"model_type": family, "text_config": {}}
    if family == "videoprism":
        config["num_frames"] = 16
    assert (key(method, config, tokenizer) == released) == stays


@pytest.mark.parametrize(
    ("config", "stride", "released", "stays"),
    [
        ({"num_frames": 8}, 32, {"probe": "5705862b", "finetune": "d663185e"}, True),
        ({"num_frames": 16}, 16, {"probe": "edf5bd46", "finetune": "12878b07"}, False),
        ({"num_frames": 96}, 4, {"probe": "6de9ddde", "finetune": "b3fcda8c"}, False),
        (
            {"num_frames": 96, "sampling_rate": 8},
            8,
            {"probe": "e823d64f", "finetune": "76773609"},
            True,
        ),
    ],
)
def test_longer_timesformers_have_their_own_strides_and_keys(key, config, stride, released, stays):
    for method, old_key in released.items():
        assert (key(method, {"model_type": "timesformer", **config}) == old_key) == stays
    assert resolve("./model").sampling.stride == stride
