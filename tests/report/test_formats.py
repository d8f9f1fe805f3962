import csv
import io
import json
import re
import subprocess
from functools import partial

import pytest
from markdown_it import MarkdownIt

from actbench._utils.text_table import Bold, Table
from actbench.results.comparison import compare
from actbench.results.render.formats import as_markdown
from actbench.results.render.latex import as_latex
from actbench.results.render.plots import critical_difference, significance
from tests.benchmarks.verdicts import Case, Simulator
from tests.helpers import actbench, compared, program

NAMES = [
    "=1+1",
    "[red]a|b_c*d*<i>`x`&amp;",
    r"\input{/nothing}$^~%#--" + '"',
    "*é中😀",
    "probe[frames=3]+temporal[small,flow=fast,epochs=10,learning_rate=0.001]+mos[small]",
]


@pytest.fixture
def comparison(workspace, save):
    for place, name in enumerate(NAMES):
        for split, seed in ((1, 0), (1, 1), (2, 0)):
            save(name, ("1" * (5 - place - seed)).ljust(5, "0"), split=split, seed=seed)
    return compared(workspace)


@pytest.mark.slow
@pytest.mark.parametrize("test", ["paired", "nemenyi", "wilcoxon"])
def test_the_terminal_table_fits_80_columns_and_loses_nothing(comparison, test):
    lines = actbench("compare", "--test", test, COLUMNS="80").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert "…" not in "".join(lines)
    assert all(any(name in line for line in lines) for name in NAMES[:4])
    assert any(line.startswith("=1+1") and "95.0%" in line for line in lines)


def test_csv_is_one_rectangle_with_no_formulas(comparison):
    rows = list(csv.DictReader(io.StringIO(comparison.to_csv())))
    assert [row["name"] for row in rows] == ["'=1+1", *NAMES[1:]]
    assert (float(rows[0]["top1"]), rows[0]["splits"]) == (pytest.approx(0.95), "1 2")
    assert float(rows[4]["paired_p_vs_=1+1"]) == comparison.test.p_values[4, 0]


def test_json_and_csv_give_each_seeds_score(comparison):
    by_seed = comparison.to_dict()["leaderboard"][1]["by_seed"]
    assert by_seed["0"]["top1"] == pytest.approx(0.8)
    assert by_seed["1"]["score"] is None  # it lacks split 2
    assert by_seed["1"]["by_split"]["1"]["top1"] == pytest.approx(0.6)
    line = list(csv.DictReader(io.StringIO(comparison.to_csv())))[1]
    assert float(line["score_seed_0"]) == pytest.approx(0.8)
    assert line["score_seed_1"] == ""


@pytest.mark.parametrize("test", ["paired", "nemenyi", "wilcoxon"])
@pytest.mark.parametrize("datasets", [1, 8])
@pytest.mark.parametrize(
    ("seeds", "verdict"), [(1, "better (these trained models)"), (3, "better")]
)
def test_the_verdict_itself_says_what_it_is_about(test, datasets, seeds, verdict):
    videos = {f"v{index}": (index % 10, f"g{index}") for index in range(100)}
    case = Case((3, seeds), noise=0.01, datasets=datasets, gap=0.6)
    comparison = compare(Simulator(videos, [list(videos)]).leaderboard(case), test)
    assert comparison.to_dict()["test"]["verdicts"]["method0"] == {"method1": verdict}
    assert next(csv.DictReader(io.StringIO(comparison.to_csv())))["verdict_vs_method1"] == verdict
    assert f"| {verdict} |" in as_markdown(comparison.tables, [])
    assert re.search(rf" {re.escape(verdict)}( &|\\strut|}})", as_latex(comparison.tables, []))
    assert "smallest gap" in comparison.notes[-1]
    legend = significance(comparison).axes[0].get_legend()
    assert legend.get_texts()[0].get_text() == f"row is {verdict}"
    if test == "nemenyi":
        texts = critical_difference(comparison, comparison.test).axes[0].texts
        assert any("these trained models" in each.get_text() for each in texts) == (seeds == 1)


def test_markdown_shows_names_as_they_are(comparison):
    tokens = MarkdownIt().enable("table").parse(as_markdown(comparison.tables, comparison.notes))
    texts = [token.children for token in tokens if token.children]
    assert {child.type for children in texts for child in children} == {"text"}
    assert set(NAMES) <= {children[0].content for children in texts}


def test_latex_compiles(comparison, tmp_path):
    body = comparison.to_latex(all_tables=True) + as_latex([Table("†", ["±"], [[Bold("_")]])], [])
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    command = [program("pdflatex"), "-halt-on-error", "-no-shell-escape", "t.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stdout[-2000:]
    assert r"\textbf{95.0}" in body


@pytest.mark.slow
def test_a_baseline_fails_only_for_what_got_worse(workspace, save, tmp_path):
    save = partial(save, imported=True)
    save("steady", "11100")
    save("changing", "11100")
    (path := tmp_path / "b.json").write_text(json.dumps(compared(workspace).to_dict()))

    def gate(*more):
        result = actbench("compare", "--baseline", path, *more)
        return result.returncode, result.stderr

    save("changing", "11110", version=2, day=2)
    assert gate() == (0, f"No row is worse than in {path}.\n")
    save("changing", "11000", version=3, day=3)
    assert gate() == (
        1,
        "changing has gone from 60.0% to 40.0% top-1, past its tolerance of 1.0 points.\n",
    )
    assert gate("--tolerance", 20)[0] == gate("steady")[0] == 0
    save("steady", "11111", day=4, dataset_digest="subset")
    status, said = gate()
    assert (status, "other videos" in said, "changing has not been run" in said) == (1, True, True)
    path.write_text("{}")
    assert "is not a baseline" in gate()[1]
