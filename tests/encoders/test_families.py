"""Models whose files or inputs are unusual give what their library gives, as a user runs them."""

import numpy as np
import pytest
import torch
import transformers

import actbench
from actbench import ActbenchError
from tests.encoders.small_models import (
    change_config,
    save_small_model,
    small_model,
    small_tokenizer,
)
from tests.helpers import Log, class_folders

pytestmark = pytest.mark.slow

FRAMES = 4  # of a video, and of each small video model


def prepare(folder, classes):
    class_folders(folder / "videos", classes, frames=FRAMES)
    return actbench.prepare("mine", folder / "videos", flow="none", progress=False)


def zero_shot(backbone, log=False, **settings):
    settings = {"backbone": backbone, "precision": "float32", "frames": FRAMES, **settings}
    return actbench.run("zero-shot", splits=1, settings=settings, progress=log)


def gemma_tokenizer():
    """SigLIP 2's kind, which keeps capitals and punctuation."""
    tokens = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *"▁.,-_!Aabcdefghijklmnopqrstuvwxyz"]
    return transformers.GemmaTokenizer(vocab={t: i for i, t in enumerate(tokens)}, merges=[])


def siglip_logits(model, processor, frames, texts):
    tokens = gemma_tokenizer()(texts, padding="max_length", max_length=64, return_tensors="pt")
    images = model.get_image_features(**processor(list(frames), return_tensors="pt"))
    video = images.pooler_output.mean(dim=0)
    cosines = torch.cosine_similarity(model.get_text_features(**tokens).pooler_output, video)
    return model.logit_scale.exp() * cosines


def video_and_text(model, processor, frames, texts, tokenizer):
    tokens = tokenizer(texts, padding=True, return_tensors="pt")
    return model(**tokens, **processor(frames, do_sample_frames=False, return_tensors="pt"))


def videoprism_logits(model, processor, frames, texts):
    output = video_and_text(model, processor, frames, texts, gemma_tokenizer())
    return 100 * output.text_embeds @ output.video_embeds[0]


def perception_logits(model, processor, frames, texts):
    model = getattr(model, "video_model", model)  # the whole one needs audio
    return video_and_text(model, processor, frames, texts, small_tokenizer()).logits_video_text[0]


@pytest.mark.parametrize(
    ("family", "texts", "logits"),
    [
        ("siglip", ["a pushup now", "a sit down now"], siglip_logits),
        ("naflex", ["a pushup now", "a sit down now"], siglip_logits),
        ("videoprism", ["a push up now.", "a sit down now."], videoprism_logits),
        ("pe-video", ["A push-up, now!", "A sit_down, now!"], perception_logits),
        ("pe-audio-video", ["A push-up, now!", "A sit_down, now!"], perception_logits),
    ],
)
def test_zero_shot_is_the_librarys_on_the_authors_texts(tmp_path, family, texts, logits):
    video = next(iter(prepare(tmp_path, ["push-up", "sit_down"]).videos.values()))
    model, processor = small_model(family)
    folder = save_small_model(family, tmp_path / "model")
    if logits is not perception_logits:
        gemma_tokenizer().save_pretrained(folder)
    zero_shot(folder, prompts="A {}, now!", class_names="verbatim")
    (prediction,) = actbench.predict("zero-shot", video.path, progress=False)
    with torch.no_grad():
        first, second = logits(model, processor, actbench.read_frames(video.path), texts)
    log_odds = np.log(prediction.scores["push-up"] / prediction.scores["sit_down"])
    assert log_odds == pytest.approx(float(first - second), rel=1e-3, abs=2e-5)


def test_a_classifier_whose_name_is_no_class_is_read_as_its_type(tmp_path):
    prepare(tmp_path, ["down", "right"])
    folder = save_small_model("vivit-classifier", tmp_path / "model")

    def scores():
        results = actbench.run("probe", splits=1, settings={"backbone": folder}, progress=False)
        assert "(seen Kinetics)" in results.compare().to_markdown()
        return results.runs[0].scores

    expected = scores()
    change_config(folder, architectures=["ViViTForVideoClassification"])
    np.testing.assert_array_equal(scores(), expected)


def test_a_whole_processor_is_read_as_its_parts_are(tmp_path):
    prepare(tmp_path, ["down", "right"])
    model, processor = small_model("videoprism")
    whole = transformers.VideoPrismProcessor(processor, small_tokenizer())
    for part in (model, whole):
        part.save_pretrained(tmp_path / "whole")
    parts = save_small_model("videoprism", tmp_path / "parts")
    first, second = (zero_shot(folder).runs[0].scores for folder in (tmp_path / "whole", parts))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("family", ["naflex", "pe-audio-video"])
def test_it_can_be_fine_tuned_and_then_predicts(tmp_path, capsys, family):
    video = next(iter(prepare(tmp_path, ["down", "right"]).videos.values()))
    backbone = save_small_model(family, tmp_path / "model")
    settings = {"backbone": backbone, "epochs": 1, "frames": 2, "batch": 2}
    capsys.readouterr()
    actbench.run("finetune", splits=1, settings=settings, progress=False)
    (prediction,) = actbench.predict("finetune", video.path, progress=False)
    assert sum(prediction.scores.values()) == pytest.approx(1)
    assert not capsys.readouterr().out  # which is for results


@pytest.mark.parametrize(
    ("classes", "settings", "message"),
    [
        (["0", "1", "2"], {}, "no names for 0, 1, 2.*classes.*class_names"),
        (["7", "other"], {"class_names": "verbatim"}, "no names for 7. "),
        (["c001", "c002"], {}, "no names for c001, c002"),
        (["SitUp", "run", "sit_up"], {}, r"same text for the classes SitUp \('sit up'\), sit_up"),
        (["push-up", "pushup"], {}, "same text for the classes push-up .*, pushup"),
        (["走", "跑"], {}, "same text for the classes"),  # its tokenizer knows neither
        (["jump", "sit", "wave"], {"class_names": "names.csv"}, r"jump \('Moving.'\), wave"),
    ],
)
def test_classes_that_cannot_be_told_apart_by_name(
    tmp_path, monkeypatch, classes, settings, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "names.csv").write_text("class,text\njump,Moving.\nsit,sitting\nwave,moving\n")
    prepare(tmp_path, classes)
    log = Log()
    with pytest.raises(ActbenchError, match=message):
        zero_shot(save_small_model("siglip", tmp_path / "model"), log, **settings)
    assert "Computing" not in log.text


def test_numbered_classes_have_zero_shot_only_with_a_table(tmp_path):
    prepare(tmp_path, ["0", "1"])
    backbone = save_small_model("clip", tmp_path / "model")
    table = tmp_path / "names.csv"

    def evaluate(**settings):
        return actbench.evaluate(backbone, splits=1, shots=[], settings=settings, progress=False)

    assert "Zero-shot" not in evaluate().measures
    assert any("no names for 0, 1" in note for note in evaluate().notes)
    table.write_text("class,text\n0,down\n1,right\n")
    assert "Zero-shot" in evaluate(class_names=str(table)).measures
    table.write_text("class,text\n0,down\n1,Down\n")
    with pytest.raises(ActbenchError, match="same text"):
        evaluate(class_names=str(table))
