"""The lines that say what runs scored."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import isnan
from statistics import fmean

from actbench._utils.progress import Reporter, counted
from actbench._utils.text_table import percent
from actbench.experiment.executor import Finished
from actbench.experiment.metrics import mean_class_accuracy, top1
from actbench.experiment.runs import Run


def run_summary(run: Run) -> str:
    """Return a line with a run's accuracies, and its protocol's own metrics."""
    record = run.record
    scores = {"top-1": top1, "mean class": mean_class_accuracy, **record.protocol.metrics()}
    values = {name: metric(run) for name, metric in scores.items()}
    figures = ", ".join(f"{name} {percent(v)}" for name, v in values.items() if not isnan(v))
    return (
        f"{run.name} on {record.dataset_title}, {record.split_title}, seed {record.seed}: {figures}"
    )


def _splits_summary(runs: Sequence[Run]) -> str:
    """Return one line for the runs of a row and a seed on many splits."""
    record = runs[0].record
    return (
        f"{runs[0].name} on {record.dataset_title}, seed {record.seed}:"
        f" top-1 {percent(fmean(map(top1, runs)))}"
        f" over {counted(len(runs), record.protocol.split_noun)}"
    )


def _row_and_seed(finished: Finished) -> tuple[str, int] | None:
    record = finished.run.record
    return (record.config.key, record.seed) if record.protocol.many_splits else None


def reported(finished: Iterable[Finished], reporter: Reporter) -> list[Run]:
    """Report each run's scores as it finishes, and whether it was reused, and return the runs."""
    done: list[Finished] = []

    def report(line: str, together: Sequence[Finished]) -> None:
        done.extend(together)
        reporter.result(f"{line} (reused)" if all(each.reused for each in together) else line)

    for on_one_line, group in groupby(finished, _row_and_seed):
        if on_one_line:
            together = list(group)
            report(_splits_summary([each.run for each in together]), together)
        else:
            for each in group:
                report(run_summary(each.run), [each])
    if reused := sum(each.reused for each in done):
        reporter.note(f"Reused {counted(reused, 'saved run')}. To train again, give --force.")
    return [each.run for each in done]
