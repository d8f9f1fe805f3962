import json
import re
import subprocess
import sys

from tests.helpers import ROOT, actbench


def test_the_documented_package_installs_and_runs(demo, tmp_path):
    manual = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", manual, re.S))
    assert sum(len(text.splitlines()) for text in files.values()) < 40
    (package := tmp_path / "package").mkdir()
    for name, text in files.items():
        (package / name).write_text(text)
    site = str(tmp_path / "site")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", site, package], check=True
    )
    ran = actbench("run", "mean-speed+majority", "--split", 1, PYTHONPATH=site)
    assert ran.returncode == 0, ran.stderr
    rows = json.loads(actbench("compare", "mean-speed", "--format", "json").stdout)["leaderboard"]
    assert rows[0]["top1"] > 0.35
    (tmp_path / "site" / "mean_speed.py").write_text("import nothing_here")
    assert "No module named 'nothing_here'" in actbench("run", "mean-speed", PYTHONPATH=site).stderr
    listed = actbench("list", PYTHONPATH=site)
    assert (listed.returncode, "does not load" in listed.stdout) == (0, True)
