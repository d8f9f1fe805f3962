import json
import re

import numpy as np
import pandas as pd
import pytest

from actbench.errors import InputError
from actbench.readers.results_table import read_results_table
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
        "Results,on the test set,in points\nset,A,B\nx,0.5,0.25\ny,1.5,-2\n",
        "method,task,acc\nA,\u00e9,0.5\nB,e\u0301,0.25\nA,y,1.5\nB,y,-2\n",
        "dataset,RGB,RGB\n,A,B\nx,0.5,0.25\ny,1.5,-2\n",
        "dataset,A,B\n,top-1,top-1\nx,0.5,0.25\ny,1.5,-2\n",
        ",A,B\nSEED,0.5,0.25\nDEAP,1.5,-2\n",
        "dataset,fold,A,B\nx,1,0.5,0.25\n,2,1.5,-2\n",
        ",method,fold,acc\n0,A,1,0.5\n1,B,1,0.25\n2,A,2,1.5\n3,B,2,-2\n",
        "#,Method,Backbone,x,y\n1,A,ViT,0.5,1.5\n2,B,ViT,0.25,-2\n",
        ',,,\n,name,A,B\n,x,"0,5","0,25"\n,y,"1,5",-2\n',
    ],
)
def test_a_table_as_people_save_it(sheet, text):
    scores, _ = read_results_table(sheet(text))
    assert scores.to_dict("list") == {"A": [0.5, 1.5], "B": [0.25, -2]}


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
        ("0.5,0.25\n1.5,2\n3.5,4", "no header row"),
        ("method,fold,acc\nA,1,5\nB,1,6\nA,2,7", "B has no score for 2"),
        ("method,fold,acc\nA,1,5\nB,1,6\nA,1,7", "line 4 gives A a second score for 1"),
        ("set,A,\nx,1,2\ny,1,2", "column3 has no heading"),
        ("dataset,method\nx,A\ny,B", "no column holds scores"),
        ("set,A,B\nx,1,2", "needs 2 methods and 2 rows"),
    ],
)
def test_a_doubtful_table_is_refused(sheet, text, cause):
    with pytest.raises(InputError, match=cause):
        read_results_table(sheet(text))


@pytest.mark.parametrize("test", ["paired", "nemenyi", "wilcoxon"])
def test_lower_can_be_better(command, sheet, test):
    path = sheet("set,slow,quick\n" + "".join(f"s{i},{i + 5},{i}\n" for i in range(9)))
    options = ["--lower-is-better", "--test", test, "--format", "json"]
    result = json.loads(command("compare", "--table", path, *options))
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
        (wide(header="dataset,A,B,C,C_std", extra=[0.2] * 6), "'C_std'"),
        (long("method,dataset,accuracy"), ""),
        (long("model,dataset,accuracy,std", ",0.2"), "'std'"),
        (transposed("Method"), ""),
        (transposed("Method") + footer("Best", VALUES.max(axis=1)), "'Best'"),
        (long("method,dataset,acc") + "\nA,Avg,76.1\nB,Avg,73.8\nC,Avg,70.4", "'Avg'"),
    ],
)
def test_only_the_scores_are_tested(sheet, text, unused):
    scores, notes = read_results_table(sheet(text))
    assert_are_the_scores(scores)
    assert "UCF, HMDB" in notes[0]
    assert unused in notes[-1]


def assert_are_the_scores(scores):
    assert (list(scores.index), list(scores.columns)) == (list(SCORES), ["A", "B", "C"])
    np.testing.assert_array_equal(scores, VALUES)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (long("classifier_name,dataset_name,accuracy,duration", ",9.5"), {"accuracy": "score"}),
        (long("clf,data,accuracy"), {"clf": "method", "data": "block"}),
        (long("clf,dataset,accuracy"), {"clf": "method"}),
        (long("method,data,accuracy"), {"data": "block"}),
        (transposed("Model"), {"Model": "method"}),
        (wide() + RANKS + "Elo,1510,1490,1400\n", {"Elo": "ignore"}),
        (wide() + "p-value,,0.03,0.01\n", {"p-value": "ignore"}),
        (wide() + "Weighted mean,70,71,72\n", {"Weighted mean": "ignore"}),
        (wide() + "Mean of three,70,71,72\n", {"Mean of three": "ignore"}),
        (wide() + footer("Median", VALUES.mean(axis=0)), {"Median": "ignore"}),
        (wide() + footer("Mittelwert", VALUES.mean(axis=0)), {"Mittelwert": "ignore"}),
        (wide() + footer("", VALUES.mean(axis=0)), {"line8": "ignore"}),
        (wide(header="dataset,A,B,C,Ø", extra=VALUES.mean(axis=1).round(2)), {"Ø": "ignore"}),
        (wide(header="dataset,A,B,C,n", extra=[101, 51, 400, 174, 48, 400]), {"n": "ignore"}),
        (wide(header="dataset,A,B,C,Rank", extra=[1, 1, 2, 1, 1, 3]), {"Rank": "ignore"}),
        (
            wide(header="dataset,A,B,C,Gain", extra=[2.1] * 6) + "Total,1,2,3,4\n",
            {"Total": "ignore", "Gain": "ignore"},
        ),
        (wide(header="dataset,A,B,C,D\n,%,%,%,s", extra=[80.5] * 6), {"D": "ignore"}),
        (wide(header="dataset,A,B,C,K", extra=[101, 51, 40, 74, 48, 60]), {"K": "ignore"}),
        (wide(header="dataset,A,B,C,Dauer", extra=[812.5] * 6), {"Dauer": "ignore"}),
        (transposed("Method") + "Anzahl,101,51,40,74,48,60\n", {"Anzahl": "ignore"}),
        (wide() + "Params,12.5,24.1,33.7\n", {"Params": "ignore"}),
        (wide() + "Rang,1.17,1.83,3.00\n", {"Rang": "ignore"}),
        (wide() + footer("Summe", VALUES.sum(axis=0)), {"Summe": "ignore"}),
        (
            wide() + footer("Mittel", VALUES.mean(axis=0)) + footer("Streuung", VALUES.std(axis=0)),
            {"Mittel": "ignore", "Streuung": "ignore"},
        ),
    ],
)
def test_a_doubtful_table_stops_once_with_options_that_work(sheet, text, answer):
    with pytest.raises(InputError, match=re.escape(repr(answer))):
        read_results_table(sheet(text))
    scores, _ = read_results_table(sheet(text), [f"{name}={answer[name]}" for name in answer])
    assert_are_the_scores(scores)


def test_a_dataframe_a_workbook_and_json_read_as_a_csv_does(tmp_path):
    frame = pd.DataFrame(VALUES, list(SCORES), list("ABC"))
    melted = frame.reset_index(names="dataset").melt("dataset", var_name="method")
    frame.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    melted.to_json(tmp_path / "t.json", orient="records")
    for source in (frame, melted, tmp_path / "t.xlsx", tmp_path / "t.json"):
        assert_are_the_scores(read_results_table(source)[0])


def test_a_method_may_be_named_like_a_block(sheet):
    path = sheet(wide(header="dataset,A,SEED,C"))
    with pytest.raises(InputError, match=r"{'SEED': 'method'}"):
        read_results_table(path)
    assert list(read_results_table(path, ["SEED=method"])[0]) == ["A", "SEED", "C"]
    scores, _ = read_results_table(sheet("dataset,seed,A,B\nx,42,91.5,88\nx,7,70,75"))
    assert list(scores.index) == ["x 42", "x 7"]


@pytest.mark.parametrize(
    "text", ["dataset,A,SEED,C\nx,91,88,90\ny,70,75,71", "fold,A,SEED,C\n1,91,88,90\n2,70,75,71"]
)
def test_whole_numbers_under_a_blocks_heading_are_asked_about_unless_they_are_needed(sheet, text):
    with pytest.raises(InputError, match=r"{'SEED': 'method'} or .*{'SEED': 'block'}"):
        read_results_table(sheet(text))
    assert list(read_results_table(sheet(text), ["SEED=method"])[0]) == ["A", "SEED", "C"]


def test_the_note_lists_every_method_and_block(sheet):
    names = [f"set{number}" for number in range(30)]
    rows = (f"{name},{number}.5,{number % 7}.25\n" for number, name in enumerate(names))
    _, (note,) = read_results_table(sheet("dataset,A,B\n" + "".join(rows)))
    blocks = ", ".join(names)
    assert note == f"Methods (2, the columns): A, B. Blocks (30, from 'dataset'): {blocks}."


def test_a_column_that_tells_rows_apart_is_asked_about(sheet):
    path = sheet("dataset,view,A,B\nx,front,1,2\nx,side,3,5\n")
    with pytest.raises(InputError, match=r"two rows are named 'x'.*{'view': 'block'}"):
        read_results_table(path)
    assert list(read_results_table(path, ["view=block"])[0].index) == ["x front", "x side"]


def test_no_true_row_of_a_random_table_is_dropped_or_asked_about(sheet):
    random = np.random.default_rng(0)
    for _ in range(100):
        values = random.normal(70, 5, size=(6, 3)).round(1)
        rows = (footer(name, row) for name, row in zip(SCORES, values, strict=True))
        scores, _ = read_results_table(sheet("dataset,A,B,C\n" + "".join(rows)))
        np.testing.assert_array_equal(scores, values)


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
