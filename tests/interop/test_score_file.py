"""Which columns of a score file are scored. Videos c0 to c5 have the classes in turn."""

import re
import shlex

import numpy as np
import pytest

from actbench.errors import InputError
from actbench.readers.scores.probabilities import to_probabilities
from actbench.readers.scores.score_file import read_scores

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
        scored, notes = read_scores(tmp_path / "p.csv", classes, truth.get, mapping)
        return [int(row.probabilities.argmax()) for row in scored], " ".join(notes)

    return read


@pytest.mark.parametrize(
    "columns",
    [
        {"pred_label": names(GUESSED)},
        {"predicted_label": names(GUESSED), "confidence": [0.9] * 6, "correct": [1, 0, 0, 0, 1, 0]},
        {"y_pred": GUESSED},
        {"y_pred": [f"{guess}.0" for guess in GUESSED]},
        {"prediction": [f"LABEL_{guess}" for guess in GUESSED]},
        {"Vorhersage": names(GUESSED)},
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
    ("columns", "options", "wanted"),
    [
        ({"label": names(TRUE)}, "--map label=prediction", TRUE),
        ({"label": TRUE, "score": [0.5] * 6}, "--map label=prediction", TRUE),
        ({"gt": names(TRUE), "a": names(GUESSED), "b": ["sit"] * 6}, "--map a=prediction", GUESSED),
        ({"pred_a": names(GUESSED), "pred_b": ["sit"] * 6}, "--map pred_b=prediction", [1] * 6),
        (one_each("p_{}") | {"pred": ["sit"] * 6}, "--map 'p_*=scores'", GUESSED),
        (one_each("{}") | {"pred": ["sit"] * 6}, "--map '*=scores'", GUESSED),
        ({"label": ["sit"] * 6, "pred": names(GUESSED)}, "--map label=ignore", GUESSED),
        ({"pred": [1] * 6}, "--map 1=class:sit", [1] * 6),
        ({"pred": [1] * 6}, "--map '1=class:high jump'", [0] * 6),
        (one_each("p{}", range(4)), "--map p3=ignore", GUESSED),
    ],
)
def test_a_doubtful_file_stops_with_options_that_work(read, columns, options, wanted):
    with pytest.raises(InputError, match=re.escape(options)):
        read(columns)
    assert read(columns, *shlex.split(options)[1::2])[0] == wanted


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
    with pytest.raises(InputError, match="--map 1=class:10 or --map 1=class:2"):
        read(one_each("{}", range(3)), classes=("1", "10", "2"))
    predictions, _ = read(one_each("{}", range(3)), "1=class:2", classes=("1", "10", "2"))
    assert predictions == [0, 0, 0, 1, 2, 2]


def test_numbers_that_fit_better_as_positions_than_as_names_are_a_question(read):
    columns = {"pred": [2, 1, 2, 2, 1, 2]}
    classes = ("1", "2", "3")
    with pytest.raises(InputError, match="--map 2=class:3 or --map 2=class:2"):
        read(columns, classes=classes)
    assert read(columns, "2=class:3", classes=classes)[0] == [2, 1, 2, 2, 1, 2]
    assert read(columns, "2=class:2", classes=classes)[0] == [1, 0, 1, 1, 0, 1]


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
