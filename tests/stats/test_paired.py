from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from actbench.stats.outcomes import Outcomes, accuracy_interval
from actbench.stats.paired import holm, paired, sign_flip_p
from actbench.stats.rank_tests import wilcoxon
from actbench.stats.seeds import SeedNoise


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=9))
def test_few_terms_are_counted_exactly(terms):
    sums = np.array(list(product((-1, 1), repeat=len(terms)))) @ terms
    assert sign_flip_p(np.array(terms) / 7) == pytest.approx(np.mean(abs(sums) >= abs(sum(terms))))


@pytest.mark.parametrize(("wins", "count"), [(18, 25), (20, 30), (61, 100), (1060, 2000)])
def test_many_terms_come_close_to_the_sign_test(wins, count):
    terms = np.where(np.arange(count) < wins, 1.0, -1.0)
    assert sign_flip_p(terms) == pytest.approx(stats.binomtest(wins, count).pvalue, rel=0.06)


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(("blocks", "method"), [(12, "exact"), (60, "asymptotic")])
def test_wilcoxon_agrees_with_scipy(blocks, method):
    table = np.random.default_rng(0).normal([0.6, 0, 0.1], size=(blocks, 3))
    result = wilcoxon(table)
    wanted = [
        stats.wilcoxon(table[:, a], table[:, b], correction=True, method=method).pvalue
        for a, b in ((0, 1), (0, 2), (1, 2))
    ]
    assert result.unadjusted[np.triu_indices(3, 1)] == pytest.approx(wanted, rel=1e-5)
    assert result.p_values[np.triu_indices(3, 1)] == pytest.approx(holm(np.array(wanted)), rel=1e-5)


@pytest.mark.parametrize("test", [wilcoxon, lambda table: paired(Outcomes.of_blocks(table))])
def test_ties_and_too_few_blocks(test):
    assert test(np.array([[0.1 + 0.2, 0.3]] * 30)).p_values.tolist() == [[1, 1], [1, 1]]
    for blocks in (5, 6):
        sweep = test(np.array([[1.0, 0]] * blocks))
        assert (sweep.too_few_blocks, sweep.better[0, 1]) == (blocks == 5, blocks == 6)


def simulated(random, groups, seeds, seed_noise, skills=(0, 0)):
    """Groups of uneven size, each easier for some methods, and seeds that are lucky on all."""
    sizes = random.geometric(0.25, groups)
    of_video, shape = np.repeat(np.arange(groups), sizes), (seeds, len(skills))
    ease = random.normal(0, 1.5, (groups, 1, 1)) + random.normal(
        skills, 1, (groups, 1, len(skills))
    )
    logits = ease[of_video] + random.normal(0, seed_noise, shape)
    right = logits > random.logistic(size=logits.shape)
    shares = np.add.reduceat(right.mean(axis=1), sizes.cumsum() - sizes) / sizes.sum()
    noise = SeedNoise.zeros(len(skills))
    if seeds > 1:
        variances = right.mean(axis=0).var(axis=0, ddof=1) / seeds
        noise = SeedNoise(variances, dofs=np.full(len(skills), seeds - 1))
    return Outcomes(shares, sizes / sizes.sum(), noise)


@pytest.mark.slow
@pytest.mark.parametrize(("groups", "seeds", "seed_noise"), [(20, 1, 0), (100, 1, 0), (400, 5, 1)])
def test_equal_methods_are_called_different_at_most_6_percent_of_the_time(
    groups, seeds, seed_noise
):
    random = np.random.default_rng(0)
    found = [paired(simulated(random, groups, seeds, seed_noise)).better.any() for _ in range(2000)]
    assert 0.01 < np.mean(found) <= 0.06


def test_a_planted_gap_is_found_among_100_methods_and_a_pair_ignores_the_others():
    outcomes = simulated(np.random.default_rng(0), 500, 1, 0, skills=[1] + [0] * 99)
    result = paired(outcomes)
    assert result.better[0, 1:].all()
    assert not result.better[1:].any()
    assert paired(outcomes.select([3, 7])).p_values[0, 1] == pytest.approx(result.unadjusted[3, 7])


@pytest.mark.slow
def test_intervals_cover_the_truth_95_percent_of_the_time():
    random, rows, gaps = np.random.default_rng(0), [], []
    for _ in range(1000):
        outcomes = simulated(random, 60, 1, 0)
        low, high = accuracy_interval(outcomes.shares[:, 0], outcomes.weights, 240)
        rows.append(low < 0.5 < high)
        gaps.append(abs((result := paired(outcomes)).leads[0, 1]) < result.margins[0, 1])
    assert (np.mean(rows), np.mean(gaps)) == pytest.approx((0.95, 0.95), abs=0.02)


def test_a_perfect_score_still_has_an_interval():
    weights = np.full(10, 0.1)
    assert accuracy_interval(weights, weights, 100) == pytest.approx((0.66, 1), abs=0.01)
