from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from actbench.datasets.dataset import Dataset
from actbench.experiment.runs import Run
from actbench.report import plots
from actbench.report.breakdowns import commonest_mistakes, confusion, tag_tables
from actbench.report.verdict_plots import cliques
from actbench.results.rows import Row
from actbench.stats.nemenyi import nemenyi
from actbench.stats.seeds import SeedNoise
from tests.helpers import actbench, compared, program, run_methods

MARKUP = (
    '<img src=x onerror="document.title=1">',
    "</svg><script>alert(1)</script>",
    r"$\nope$ & {{7*7}}",
    "_中文",
)


@pytest.mark.slow
def test_the_page_in_a_browser(demo, workspace, tmp_path):
    manifest = replace(demo.manifest, classes=MARKUP + demo.classes[4:])
    manifest.save(workspace)
    run_methods(
        Dataset(workspace, manifest), "temporal[tiny,epochs=2]", "hof", "length", splits=[1, 2]
    )
    out, folder = tmp_path / "new" / "r.html", tmp_path / "plots"
    result = actbench("report", "--out", out, "--plots", folder)
    assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr
    for name in (
        "critical-difference",
        "significance",
        "by-class",
        "training-curves",
        "confusion-1-hof",
    ):
        for suffix, start in (("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")):
            assert (folder / f"{name}.{suffix}").read_bytes().startswith(start)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program("chromium"))
        page, requests, faults = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "dialog", "pageerror"):
            page.on(event, lambda what: faults.append(what))
        page.goto(out.as_uri())
        assert page.title() == "demo (generated videos): actbench report"
        assert set(MARKUP) <= set(page.locator("#confusion svg text").all_text_contents())
        assert MARKUP[0] in page.locator(".mistakes b").all_text_contents()
        assert page.evaluate(
            "document.images.length > 5 && [...document.images].every(i => i.naturalWidth)"
        )
        names = page.locator("#leaderboard td:first-child")
        ranked = names.all_text_contents()
        assert ranked[0] == "hof"
        for wanted in (ranked, ranked[::-1]):
            page.locator("#leaderboard").get_by_role("button", name="Top-1").click()
            assert names.all_text_contents() == wanted
        page.locator("#leaderboard").get_by_role("button", name="Method").click()
        assert names.all_text_contents() == sorted(ranked)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        assert (faults, [url for url in requests if not url.startswith("data:")]) == (
            [],
            [out.as_uri()],
        )


@given(st.integers(0, 999), st.sampled_from([0.01, 0.05, 0.2]))
def test_the_diagram_joins_just_the_methods_that_the_table_does_not_part(seed, alpha):
    random = np.random.default_rng(seed)
    test = nemenyi(random.normal(random.normal(size=6), 1, (12, 6)), alpha)
    order, bars = np.argsort(test.ranks, kind="stable"), cliques(test)
    for a, b in combinations(range(6), 2):
        joined = any(first <= a and b <= last for first, last in bars)
        assert joined != test.better[order[a], order[b]]


def test_the_diagram_joins_methods_that_only_their_seeds_leave_unclear():
    table = np.tile([0.7, 0.6, 0.5], (20, 1))
    seeds = SeedNoise(np.array([0.001, 0, 0]), np.array([2, np.inf, np.inf]))
    assert cliques(nemenyi(table)) == []
    assert cliques(nemenyi(table, seeds=seeds))[0][0] == 0
    assert cliques(nemenyi(table, seeds=seeds, baseline=1)) == [(0, 1)]


@pytest.mark.slow
def test_101_classes_are_all_named_and_no_names_overlap():
    with plots.style():
        figure = plots.confusion([f"ApplyEyeMakeup{n}" for n in range(101)], np.eye(101))
        labels = figure.axes[0].get_yticklabels()
        boxes = [each.get_window_extent() for each in labels]
    assert (len(labels), min(each.get_fontsize() for each in labels) >= 6) == (101, True)
    assert boxes[0].y0 >= boxes[1].y1


def test_mistakes_and_the_tags_in_hmdb51_names(workspace, save):
    save("one", "01110", dataset="hmdb51")
    (run,) = compared(workspace).leaderboard.rows[0].runs
    tags = [
        "f_cm_np1_fr_goo",
        "f_cm_np2_le_med",
        "u_nm_np1_fr_goo",
        "h_nm_np1_fr_bad",
        "f_cm_np1_fr_goo",
    ]
    ids = tuple(f"a/film_h_cm_a_{tag}_{n}" for n, tag in enumerate(tags))
    row = Row("one", (Run(replace(run.record, ids=ids), run.scores),))
    camera, part, view, quality = tag_tables([row])
    assert (camera.headers[1:], camera.rows) == (
        ["still (2)", "moving (3)"],
        [["one", "100.0", "33.3"]],
    )
    assert (part.headers[1], view.headers[2], quality.rows[0][1]) == (
        "head (1)",
        "left (1)",
        "33.3",
    )
    assert confusion(row)[1][0].tolist() == [2, 0, 0, 1]
    found = [(m.truth, m.prediction, m.share, m.ids) for m in commonest_mistakes(row, 5)]
    assert found == [("c", "d", 1, [ids[4]]), ("a", "d", pytest.approx(1 / 3), [ids[0]])]
