"""Divides a command's training into jobs, and decides where they run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from actbench._utils.devices import core_count
from actbench._utils.progress import Reporter
from actbench.datasets.dataset import Dataset
from actbench.experiment.protocols import Pairs
from actbench.experiment.runner import Runner
from actbench.experiment.runs import Run
from actbench.experiment.trials import EvalSplit
from actbench.experiment.variants import Entry, Variant
from actbench.methods.base import Context
from actbench.parallel import distributed
from actbench.parallel.cluster import Cluster
from actbench.parallel.process import on_cores, run_in_subprocess
from actbench.parallel.shard import Shard

Job = tuple[list[Variant], EvalSplit]

_FITS_WORTH_A_PROCESS = 30


def _jobs(runner: Runner, entries: Sequence[Entry], trials: Sequence[EvalSplit]) -> list[Job]:
    """The light variants of a pair go together, so that they share the work of each fold."""
    variants = list(dict.fromkeys(variant for entry in entries for variant in entry.weights()))
    together = [variant for variant in variants if runner.pairs and variant.method.single_threaded]
    batches = [together, *([variant] for variant in variants if variant not in together)]
    return [(batch, trial) for batch in batches if batch for trial in trials]


def _train(runner: Runner, jobs: Sequence[Job], cluster: Cluster | None) -> None:
    runner.build_inputs(
        [v for variants, _ in jobs for v in variants], [t for _, t in jobs], cluster
    )
    quiet = replace(runner, context=replace(runner.context, reporter=Reporter()))
    cores, apart = min(core_count(), len(jobs)) if distributed.world_size() == 1 else 1, []
    for variants, trial in jobs:
        fits = len(variants) * len(trial.folds)
        if cluster or (
            cores > 1 and variants[0].method.single_threaded and fits >= _FITS_WORTH_A_PROCESS
        ):
            apart.append(partial(quiet.train, variants, trial))
        else:
            runner.train(variants, trial)
    if apart:
        finished = (
            cluster.each([partial(run_in_subprocess, c) for c in apart])
            if cluster
            else on_cores(apart, cores)
        )
        with runner.context.reporter.bar(
            "pairs" if runner.pairs else "runs", len(apart)
        ) as advance:
            for _ in finished:
                advance()


def run_all(
    dataset: Dataset,
    entries: Sequence[Entry],
    splits: Sequence[int] | None,
    context: Context,
    validation: bool = False,
    pairs: Pairs | None = None,
    cluster: Cluster | None = None,
    shard: Shard | None = None,
) -> Iterator[Run]:
    """Yield the run of each entry on each split or pair, by default all, once it is saved.

    A shard trains only its share, and yields only the runs that exist by then.
    """
    runner = Runner(dataset, context, validation, pairs)
    trials = runner.trials(splits)
    if pairs or cluster or shard:
        jobs = _jobs(runner, entries, trials)
        own = [job for number, job in enumerate(jobs) if not shard or shard.has(number)]
        _train(
            runner,
            [(left, trial) for variants, trial in own if (left := runner.missing(variants, trial))],
            cluster,
        )
    for entry in entries:
        for trial in trials:
            if not (shard and runner.missing([entry], trial)):
                yield runner.run(entry, trial)
