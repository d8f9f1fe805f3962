import json

import pytest

from actbench.errors import InputError
from actbench.report.as_data import as_json
from actbench.results.comparison import compare, table_board
from actbench.results.user_table import read_table
from tests.helpers import actbench


@pytest.fixture
def sheet(tmp_path):
    def write(text):
        (path := tmp_path / "t.csv").write_bytes(text.encode())
        return path

    return write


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
    result = as_json(compare(table_board(path, lower_is_better=True), test))
    assert [(row["name"], row["score"]) for row in result["leaderboard"]] == [
        ("quick", 4),
        ("slow", 9),
    ]
    assert result["test"]["better"] == {"quick": ["slow"], "slow": []}
    assert test != "paired" or result["test"]["differences"]["quick"]["slow"] == pytest.approx(-5)
