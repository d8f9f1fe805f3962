from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from actbench.stats.rank_tests import nemenyi, wilcoxon
from actbench.stats.seeds import SeedNoise, p_with_seeds
from tests.benchmarks.verdicts import FIXED, Case, Simulator


@pytest.fixture
def simulator():
    """Two splits of 250 videos, in 20 classes and in groups of five."""
    videos = {f"v{index}": (index // 5 % 20, f"g{index // 5}") for index in range(500)}
    return Simulator(videos, [list(videos)[:250], list(videos)[250:]])


def test_a_p_value_with_seeds_runs_from_the_tests_own_to_that_of_welchs_test():
    first = np.array([0.61, 0.66, 0.58])
    second = np.array([0.52, 0.55, 0.51])
    variances = np.array([first.var(ddof=1), second.var(ddof=1)]) / 3
    noise = SeedNoise(variances, np.array([2, 2])).of_gaps(np.array([[0, 1]]))
    gap = np.array([first.mean() - second.mean()])
    welch = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert p_with_seeds(np.array([0.0]), gap, noise) == pytest.approx(welch, rel=0.02)
    assert p_with_seeds(np.array([0.01]), gap, noise) > 1.5 * welch
    slight = replace(noise, variances=noise.variances * 1e-9)
    assert p_with_seeds(np.array([0.01]), gap, slight) == pytest.approx(0.01)


@pytest.mark.parametrize("test", [nemenyi, wilcoxon])
def test_seeds_change_a_rank_tests_verdicts_and_none_of_its_statistics(test):
    table = np.random.default_rng(0).normal([0.7, 0.6, 0.5], 0.02, size=(20, 3))
    plain = test(table)
    noisy = test(table, seeds=SeedNoise(np.array([0.01, 0, 0]), np.array([2, np.inf, np.inf])))
    assert np.array_equal(noisy.p_values, plain.p_values)
    assert np.array_equal(noisy.leads, plain.leads)
    assert np.argwhere(plain.better).tolist() == [[0, 1], [0, 2], [1, 2]]
    assert np.argwhere(noisy.better).tolist() == [[1, 2]]


def test_one_seed_gives_no_verdict_about_methods_however_wide_the_gap(simulator):
    for seeds in ((1, 1), (3, 1), (1, FIXED)):
        rates = simulator.verdict_rates(Case(seeds, 0.03, gap=0.6), trials=1)
        assert set(rates.values()) == {0}
    for seeds in ((3, 3), (3, FIXED), (FIXED, FIXED)):
        rates = simulator.verdict_rates(Case(seeds, 0.03, gap=0.6), trials=1)
        assert set(rates.values()) == {1}


@pytest.mark.parametrize(
    "case",
    [
        Case((3, 3), 0.05, splits=2, shared=True),
        pytest.param(Case((2, FIXED), 0.05, splits=2, shared=True), marks=pytest.mark.slow),
        pytest.param(Case((2, 2), 0.05, datasets=8, shared=True), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_equal_methods_with_noisy_seeds_are_seldom_told_apart(simulator, case):
    assert max(simulator.verdict_rates(case, trials=100).values()) <= 0.07


def test_a_gap_of_the_printed_size_is_found_about_four_times_in_five(simulator):
    case = Case((3, 3), 0.03)
    gap = simulator.printed_gap(case, "paired", trials=30)
    rates = simulator.verdict_rates(replace(case, gap=gap), trials=100, tests=["paired"])
    assert 0.7 <= rates["paired"] <= 0.9
