"""A paper's evaluation: your encoder beside another on two datasets, and a bundle to publish."""

from pathlib import Path

import actbench

actbench.prepare("demo", flow="none")
actbench.prepare("mine", source="videos", flow="none")
datasets = ["demo", "mine"]
table = actbench.evaluate(["enc.py:Enc[width=64]", "resnet18.a1_in1k"], datasets, shots=[2])
print(table)
Path("table.tex").write_text(table.to_latex(), encoding="utf-8")
actbench.load_results(datasets, "probe", protocol="official").report("report.html")
actbench.bundle_runs("probe", "bundle", datasets, protocol="official")
