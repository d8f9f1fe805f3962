import json
import re

import pytest
from PIL import Image

from actbench._utils.files import shipped_files
from tests.helpers import actbench


@pytest.mark.slow
@pytest.mark.long
def test_the_csp_task_from_run_to_the_papers_tables_and_pictures(demo, tmp_path):
    text = shipped_files("tasks")["csp-pairs"].read_text().replace("hmdb51", "demo")
    classes = 'classes = ["fall", "shake", "spin"]\nfolds = 2\n'
    (task := tmp_path / "task.toml").write_text(text.partition("classes = ")[0] + classes)
    ran = actbench("run", "--task", task, "--seed", 0)
    assert ran.returncode == 0, ran.stderr
    assert len(ran.stdout.splitlines()) == 22
    shown = actbench("compare", "--task", task, "--test", "nemenyi").stdout
    assert max(map(len, shown.splitlines())) <= 80
    for part in ("with knn", "with lda", "with forest", "on test data", "3 class pairs as blocks"):
        assert part in shown
    assert shown.count("length") == 6  # in five tables, and in the verdict
    assert "p-values, of CSP against HOF" in " ".join(shown.split())
    assert "give no verdict" in " ".join(shown.split())
    assert "Verdict" not in shown
    assert re.search(r"\nshake +12 +20\n", shown)  # Table 1
    assert len(re.findall(r"\nfall / shake .*\[\d+\.\d\]", shown)) == 3
    assert "** is under 0.01" in shown
    assert "11 of the 54 pairs" in shown
    tests = {
        name: json.loads(actbench("compare", "--test", name, "--format", "json").stdout)["test"]
        for name in ("nemenyi", "paired")
    }
    assert (len(tests["nemenyi"]["ranks"]), tests["nemenyi"]["better"]) == (21, None)
    assert (tests["paired"]["blocks"], len(tests["paired"]["better"])) == (12, 21)
    drawn = actbench("show", "csp", "--task", task, "--split", 2, "--out", tmp_path / "csp.png")
    assert drawn.returncode == 0, drawn.stderr
    assert Image.open(tmp_path / "csp.png").width > 1000
    assert "nothing to draw" in actbench("show", "hof", "--out", tmp_path / "hof.png").stderr
