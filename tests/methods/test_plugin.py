import json
import os
import subprocess
import sys

import pytest

from tests.helpers import actbench, example


@pytest.mark.slow
def test_the_documented_package_installs_and_runs(demo, tmp_path):
    files = {name: example(name) for name in ("pyproject.toml", "mean_speed.py")}
    assert sum(len(text.splitlines()) for text in files.values()) < 40
    (package := tmp_path / "package").mkdir()
    for name, text in files.items():
        (package / name).write_text(text)
    site = tmp_path / "site"
    paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    # With -E, what pip's own code deprecates is no error.
    subprocess.run(
        [sys.executable, "-E", "-m", "pip", "install", "-q", "--target", site, package], check=True
    )
    ran = actbench("run", "mean-speed+majority", "--split", 1, PYTHONPATH=paths)
    assert ran.returncode == 0, ran.stderr
    rows = json.loads(actbench("compare", "mean-speed", "--format", "json").stdout)["leaderboard"]
    assert rows[0]["top1"] > 0.35
    (tmp_path / "site" / "mean_speed.py").write_text("import nothing_here")
    assert (
        "No module named 'nothing_here'" in actbench("run", "mean-speed", PYTHONPATH=paths).stderr
    )
    listed = actbench("list", PYTHONPATH=paths)
    assert (listed.returncode, "does not load" in listed.stdout) == (0, True)
