"""Which columns of a score file are scored. Videos c0 to c5 have the classes in turn."""

import re

import numpy as np
import pytest

from actbench.errors import InputError
from actbench.readers.score_columns import read_scores
from actbench.readers.score_files import to_probabilities

CLASSES = ("high jump", "sit", "wave")
TRUE = [0, 1, 2, 0, 1, 2]
GUESSED = [0, 0, 0, 2, 1, 1]


def names(labels, classes=CLASSES):
    return [classes[label] for label in labels]


def one_each(pattern, parts=CLASSES, guessed=GUESSED, high=0.8, low=0.1):
    return {
        pattern.format(part): [high if guess == label else low for guess in guessed]
        for label, part in enumerate(parts)
    }


@pytest.fixture
def read(tmp_path):
    def read(columns, *mapping, classes=CLASSES, video="video"):
        truth = {f"c{i}": label for i, label in enumerate(TRUE)}
        columns = {video: list(truth), **columns}
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        (tmp_path / "p.csv").write_text("\n".join("\t".join(map(str, row)) for row in rows))
        found = read_scores(tmp_path / "p.csv", classes, truth, mapping)
        return found.probabilities.argmax(axis=1).tolist(), " ".join(found.notes)

    return read


@pytest.mark.parametrize(
    "columns",
    [
        {"pred_label": names(GUESSED)},
        {"predicted_label": names(GUESSED), "confidence": [0.9] * 6, "correct": [1, 0, 0, 0, 1, 0]},
        {"y_pred": GUESSED},
        {"y_pred": [f"{guess}.0" for guess in GUESSED]},
        {"prediction": [f"LABEL_{guess}" for guess in GUESSED]},
        {f"top{rank + 1}": [(guess + rank) % 3 for guess in GUESSED] for rank in range(3)},
        {"pred": names(GUESSED), "pred_id": GUESSED},
        one_each("{}"),
        one_each("prob_{}", ["High_Jump", "sit", "wave"]),
        one_each("P({})") | {"prediction": names(GUESSED)},
        one_each("logit_{}", range(3), high=2, low=-1),
        one_each("class {} score", range(1, 4)),
        one_each("prob_{}")
        | one_each("logit_{}", high=3, low=-3)
        | one_each("true_{}", guessed=TRUE, high=1, low=0),
        {"scores": [str(np.eye(3)[guess].tolist()) for guess in GUESSED]},
        one_each("{}", high=9e-9, low=1e-12),
    ],
)
@pytest.mark.parametrize("truth", [names(TRUE), TRUE])
def test_the_true_label_is_never_scored(read, columns, truth):
    predictions, notes = read({"label": truth, **columns})
    assert predictions == GUESSED
    assert "Unused: the true classes in 'label'" in notes


@pytest.mark.parametrize(
    ("columns", "name", "role", "wanted"),
    [
        ({"label": names(TRUE)}, "label", "prediction", TRUE),
        ({"label": names(GUESSED)}, "label", "prediction", GUESSED),
        ({"label": TRUE, "score": [0.5] * 6}, "label", "prediction", TRUE),
        ({"label": TRUE, "Vorhersage": names(GUESSED)}, "Vorhersage", "prediction", GUESSED),
        ({"gt": names(TRUE), "a": names(GUESSED), "b": ["sit"] * 6}, "a", "prediction", GUESSED),
        ({"pred_a": names(GUESSED), "pred_b": ["sit"] * 6}, "pred_b", "prediction", [1] * 6),
        (one_each("p_{}") | {"pred": ["sit"] * 6}, "p_*", "scores", GUESSED),
        (one_each("{}") | {"pred": ["sit"] * 6}, "*", "scores", GUESSED),
        (one_each("pred_{}", high=1, low=0), "pred_*", "scores", GUESSED),
        ({"label": ["sit"] * 6, "pred": names(GUESSED)}, "label", "ignore", GUESSED),
        ({"label": [0] * 6, "pred": names(GUESSED)}, "label", "ignore", GUESSED),
        ({"pred": [1] * 6}, "1", "class:sit", [1] * 6),
        ({"pred": [1] * 6}, "1", "class:high jump", [0] * 6),
        (one_each("p{}", range(4)), "p3", "ignore", GUESSED),
    ],
)
def test_a_doubtful_file_stops_with_options_that_work(read, columns, name, role, wanted):
    with pytest.raises(InputError, match=re.escape(repr({name: role}))):
        read(columns)
    assert read(columns, f"{name}={role}")[0] == wanted


def test_the_column_of_videos_is_found_by_its_heading_or_asked_for(read):
    columns = {"id": range(6), "pred": names(GUESSED)}
    assert read(columns, video="File name")[0] == GUESSED
    assert read({"pred": names(GUESSED)}, video="")[0] == GUESSED
    with pytest.raises(InputError, match=r"{'COLUMN': 'video'}"):
        read(columns, video="Datei")
    with pytest.raises(InputError, match=r"{'Datei': 'video'}"):
        read({"pred": names(GUESSED)}, video="Datei")
    assert read(columns, "Datei=video", video="Datei")[0] == GUESSED


def test_a_class_may_be_called_like_a_heading(read):
    classes = ("fold", "label", "clip")
    assert read(one_each("{}", classes), classes=classes, video="id")[0] == GUESSED


def test_a_list_of_scores_that_is_short_is_named(read):
    with pytest.raises(InputError, match="line 7 has 2 scores in 'probs', for 3 classes"):
        read({"probs": ["[0.2, 0.3, 0.5]"] * 5 + ["[0.2, 0.8]"]})


def test_a_perfect_model_is_believed_when_its_column_says_so(read):
    assert read({"label": names(TRUE), "pred": names(TRUE)}, video="file")[0] == TRUE


def test_true_classes_as_numbers_show_the_models_own_order(read):
    own = [2, 0, 1]
    predictions, notes = read({"target": names(TRUE, own), "pred": names(GUESSED, own)})
    assert predictions == GUESSED
    assert "0 is sit, 1 is wave, 2 is high jump" in notes


def test_other_names_for_classes_can_be_mapped(read):
    columns = {"pred": names(GUESSED, ["leap", "sit", "wave"])}
    assert read(columns, "leap=class:high jump")[0] == GUESSED


def test_numbered_columns_follow_the_order_of_numeric_classes(read):
    assert read(one_each("{}", range(3)), classes=("1", "2", "10"))[0] == GUESSED
    assert read(one_each("{}", ["1", "2", "10"]), classes=("1", "2", "10"))[0] == GUESSED


def test_numeric_classes_stored_in_text_order_make_positions_a_question(read):
    with pytest.raises(InputError, match=r"class:10.* or .*class:2"):
        read(one_each("{}", range(3)), classes=("1", "10", "2"))
    predictions, _ = read(one_each("{}", range(3)), "1=class:2", classes=("1", "10", "2"))
    assert predictions == [0, 0, 0, 1, 2, 2]


@pytest.mark.parametrize("predicted", [[2, 1, 2, 2, 1, 2], [1, 2, 2, 1, 2, 2]])
def test_numbers_that_may_be_names_or_positions_are_a_question_however_they_score(read, predicted):
    columns = {"pred": predicted}
    classes = ("1", "2", "3")
    with pytest.raises(InputError, match=r"{'1': 'class:2'} or .*{'1': 'class:1'}"):
        read(columns, classes=classes)
    assert read(columns, "1=class:2", classes=classes)[0] == predicted
    assert read(columns, "1=class:1", classes=classes)[0] == [number - 1 for number in predicted]


@pytest.mark.parametrize(
    "row",
    [
        [1e-12, 9e-9, 1e-12],
        [1e-12, 9e-9, 5.0],
        [-9e-9, -1e-12, -3.0],
        [1 - 9e-9, 1 - 1e-12, 0.0],
        [-2000.0, -1000.0, 0.0],
        [1e308, -1e308, 1e307],
    ],
)
def test_float32_probabilities_keep_every_order_and_tie(row):
    scores = np.array([row])
    probabilities, _ = to_probabilities(scores)
    assert probabilities.dtype == np.float32
    np.testing.assert_array_equal(probabilities > probabilities.T, scores > scores.T)
    assert probabilities.sum() == pytest.approx(1)
