import json
import re
import shlex

import numpy as np
import pytest

from actbench.errors import InputError
from actbench.readers.results_table.user_table import read_table
from actbench.results.comparison import compare
from actbench.results.leaderboard import table_leaderboard
from actbench.results.render.as_data import as_json
from tests.helpers import actbench


@pytest.fixture
def sheet(tmp_path):
    def write(text):
        (path := tmp_path / "t.csv").write_bytes(text.encode())
        return path

    return write


@pytest.mark.slow
def test_the_published_table_gives_its_published_answers(data):
    path = data / "stats" / "garcia_herrera_2008.csv"
    result = actbench("compare", "--table", path, "--test", "nemenyi", "--format", "json")
    test = json.loads(result.stdout)["test"]
    assert (test["blocks"], test["block_kind"]) == (30, "datasets")
    assert test["ranks"]["Kernel"] == pytest.approx(4.333, abs=1e-3)
    assert test["p_values"]["C4.5"]["k-NN(k=1)"] == pytest.approx(0.0390, abs=1e-4)
    assert sorted(test["better"]["C4.5"]) == ["Kernel", "k-NN(k=1)"]


@pytest.mark.parametrize(
    "text",
    [
        "fold,A,B\n1,0.5,0.25\n2,1.5,-2\n",
        "A,B\n0.5,0.25\n1.5,-2\n",
        "A,B,Dataset,fold,Remarks\n0.5,0.25,x,1,fine\n1.5,-2,x,2,\n",
        "\ufeffRun, 2024\r\n;A;B;\r\nx;0,5;0,25;\r\n;;\r\ny;1,5;\u22122;\r\nMean;1;-0,875\r\n",
        'My results\nset\t"A"\t B\nx\t.5 %\t0.25%\nset\tA\tB\ny\t1.5%\t-2e0%\n',
        ',,,\n,name,A,B\n,x,"0,5","0,25"\n,y,"1,5",-2\n',
    ],
)
def test_a_table_as_people_save_it(sheet, text):
    methods, blocks, _ = read_table(sheet(text))
    assert (methods, blocks.values.tolist()) == (["A", "B"], [[0.5, 0.25], [1.5, -2]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("set,A,B\nx,1,\ny,1,2", "line 2 has no number for B"),
        ("set,A,B\nx,1,2\ny,1,NaN", "line 3 has 'NaN' for B"),
        ("set,A,B\nx,1,2\ny,1,1e999", "not a number"),
        ("set,A,A\nx,1,2\ny,1,2", "two columns are named 'A'"),
        ("set,A,B\nx,1,2\nx,1,2", "two rows are named 'x'"),
        ("A,B,C\n91,87,3\n90,88,4", "may hold scores or the names"),
        ("set;A;B\nx;1,234;987\ny;1;2", "may mark thousands"),
        ("set;A;B\nx;0,5;0.5\ny;1;2", "one decimal mark"),
        ("set,A,B\nx,50%,0.5\ny,1,2", "% sign"),
        ("set,A,B\nx,0,5,0,6\ny,1,2", "header"),
        ("x,1,2\ny,1,2\nz,3,4", "no header row"),
        ("set,A,B\nx,1,2", "needs 2 methods and 2 rows"),
    ],
)
def test_a_doubtful_table_is_refused(sheet, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(sheet(text))


@pytest.mark.parametrize("test", ["paired", "nemenyi", "wilcoxon"])
def test_lower_can_be_better(sheet, test):
    path = sheet("set,slow,quick\n" + "".join(f"s{i},{i + 5},{i}\n" for i in range(9)))
    result = as_json(compare(table_leaderboard(path, lower_is_better=True), test))
    assert [(row["name"], row["score"]) for row in result["leaderboard"]] == [
        ("quick", 4),
        ("slow", 9),
    ]
    assert result["test"]["better"] == {"quick": ["slow"], "slow": []}
    assert test != "paired" or result["test"]["differences"]["quick"]["slow"] == pytest.approx(-5)


SCORES = {
    "UCF": (93.1, 91.0, 88.2),
    "HMDB": (71.5, 69.9, 64.0),
    "Total-Text": (80.2, 80.9, 75.1),
    "SSv2": (55.0, 51.2, 50.3),
    "Diving": (66.6, 61.0, 60.1),
    "K400": (90.0, 88.8, 84.4),
}
VALUES = np.array(list(SCORES.values()))


def wide(cell="{}", header="dataset,A,B,C", extra=None):
    lines = [header]
    for i, (name, row) in enumerate(SCORES.items()):
        more = [] if extra is None else [str(extra[i])]
        lines.append(",".join([name, *(cell.format(score) for score in row), *more]))
    return "\n".join(lines) + "\n"


def footer(name, values):
    return ",".join([name, *(f"{value:.2f}" for value in values)]) + "\n"


def long(header, extra=""):
    rows = (
        f"{method},{name},{score}{extra}"
        for name, row in SCORES.items()
        for method, score in zip("ABC", row, strict=True)
    )
    return "\n".join([header, *rows])


def transposed(corner):
    rows = [footer(name, column) for name, column in zip("ABC", VALUES.T, strict=True)]
    return ",".join([corner, *SCORES]) + "\n" + "".join(rows)


def markdown(text):
    header, *rows = ("| " + line.replace(",", " | ") + " |" for line in text.splitlines())
    return "\n".join(["Table 1: results, in %", "```", header, "|:--|--:|---|---|", *rows, "```"])


RANKS = "Average_Rank,1.17,1.83,3.0\nWins,5,1,0\n"


@pytest.mark.parametrize(
    ("text", "unused"),
    [
        (wide() + RANKS, "'Wins', which is the count of wins"),
        (wide() + footer("SD", VALUES.std(axis=0, ddof=1)), "standard deviation"),
        (wide() + footer("Std. dev.", VALUES.std(axis=0)), "standard deviation"),
        (wide() + footer("Mean top-1", VALUES.mean(axis=0)), "'Mean top-1'"),
        (wide() + footer("Mittelwert", VALUES.mean(axis=0)), "which is the mean"),
        (wide() + footer("", VALUES.mean(axis=0)), "which is the mean"),
        (wide() + "W/T/L,-,5/0/1,6/0/0\n", "'W/T/L'"),
        (wide() + "Source: our paper\n", "Source"),
        (wide("{}(0.2)", header=",A,B,C") + RANKS, "in brackets"),
        (wide("{} ± 0.2"), "after ±"),
        (wide("{}\u00a0+/-\u00a00.2"), "after ±"),
        (wide(r"$\mathbf{{{}}} \pm 0.2$"), "after ±"),
        (markdown(wide("**{}** ± 0.2")), "Table 1"),
        (wide(header="dataset,A,B,C\n,%,%,%"), "line 2"),
        (wide(header=",acc,acc,acc\nmethod,A,B,C\ndataset,,,"), "line 1"),
        (wide(header="dataset,A,B,C,Mean", extra=VALUES.mean(axis=1).round(1)), "'Mean'"),
        (wide(header="dataset,A,B,C,Ø", extra=VALUES.mean(axis=1).round(2)), "'Ø'"),
        (wide(header="dataset,A,B,C,C_std", extra=[0.2] * 6), "'C_std'"),
        (long("method,dataset,accuracy"), ""),
        (long("model,dataset,accuracy,std", ",0.2"), "'std'"),
        (transposed("Method"), ""),
    ],
)
def test_only_the_scores_are_tested(sheet, text, unused):
    methods, blocks, notes = read_table(sheet(text))
    assert methods == ["A", "B", "C"]
    assert blocks.names == list(SCORES)
    np.testing.assert_array_equal(blocks.values, VALUES)
    assert "UCF, HMDB" in notes[0]
    assert unused in notes[-1]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (long("classifier_name,dataset_name,accuracy,duration", ",9.5"), "--map accuracy=score"),
        (long("clf,data,accuracy"), "--map clf=method"),
        (transposed("Model"), "--map Model=method"),
        (wide() + RANKS + "Elo,1510,1490,1400\n", "--map Elo=ignore"),
        (wide() + "p-value,,0.03,0.01\n", "--map p-value=ignore"),
        (wide() + "Weighted mean,70,71,72\n", "--map 'Weighted mean=ignore'"),
        (wide() + "Mean of three,70,71,72\n", "--map 'Mean of three=ignore'"),
        (wide(header="dataset,A,B,C,k", extra=[101, 51, 400, 174, 48, 400]), "--map k=ignore"),
        (wide(header="dataset,A,B,C,Rank", extra=[1, 1, 2, 1, 1, 3]), "--map Rank=ignore"),
        (wide(header="dataset,A,B,C,Gain", extra=[2.1] * 6), "--map Gain=ignore"),
        (wide(header="dataset,A,B,C,D\n,%,%,%,s", extra=[80.5] * 6), "--map D=ignore"),
    ],
)
def test_a_doubtful_table_stops_with_options_that_work(sheet, text, options):
    with pytest.raises(InputError, match=re.escape(options)):
        read_table(sheet(text))
    methods, blocks, _ = read_table(sheet(text), shlex.split(options)[1::2])
    assert methods == ["A", "B", "C"]
    np.testing.assert_array_equal(blocks.values, VALUES)


def test_a_method_may_be_named_like_a_block(sheet):
    assert read_table(sheet(wide(header="dataset,A,SEED,C")))[0] == ["A", "SEED", "C"]
    path = sheet("dataset,A,SEED\nx,91,88\ny,70,75")
    with pytest.raises(InputError, match="--map SEED=method"):
        read_table(path)
    assert read_table(path, ["SEED=method"])[0] == ["A", "SEED"]
    assert read_table(sheet("dataset,seed,A,B\nx,42,91.5,88\nx,7,70,75"))[1].names == [
        "x 42",
        "x 7",
    ]


def test_no_true_row_of_a_random_table_is_dropped_or_asked_about(sheet):
    random = np.random.default_rng(0)
    for _ in range(100):
        values = random.normal(70, 5, size=(6, 3)).round(1)
        rows = (footer(name, row) for name, row in zip(SCORES, values, strict=True))
        _, blocks, _ = read_table(sheet("dataset,A,B,C\n" + "".join(rows)))
        np.testing.assert_array_equal(blocks.values, values)


@pytest.mark.parametrize("corner", ["", "name", "Method"])
@pytest.mark.parametrize("name", ["ALL", "Average", "Best", "SE"])
def test_a_last_row_that_is_only_named_as_a_summary_is_asked_about(command, sheet, corner, name):
    path = sheet(transposed(corner) + footer(name, VALUES.max(axis=1) + 1.5))
    role = "method" if corner == "Method" else "block"
    with pytest.raises(InputError, match=f"--map {name}=ignore or --map {name}={role}"):
        command("compare", "--table", path)
    printed = command("compare", "--table", path, "--map", f"{name}={role}", "--format", "json")
    result = json.loads(printed)
    assert {len(result["leaderboard"]), result["test"]["blocks"]} == {4, 6}
