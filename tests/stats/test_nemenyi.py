import math
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from actbench.stats.rank_tests import nemenyi

tables = arrays(float, (9, 4), elements=st.sampled_from([0, 0.25, 0.5, 0.75, 1]), fill=st.nothing())


def test_garcia_and_herrera(data):
    path = data / "stats" / "garcia_herrera_2008.csv"
    result = nemenyi(np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 6)))
    assert result.ranks == pytest.approx([2.100, 3.250, 2.200, 4.333, 3.117], abs=1e-3)
    assert (result.statistic, result.p) == pytest.approx((39.913, 4.51e-8), rel=1e-3)
    assert result.f_statistic == pytest.approx(29 * 39.913 / (120 - 39.913), rel=1e-4)
    assert result.f_p == pytest.approx(stats.f.sf(14.4527, 4, 116), rel=1e-3)
    assert result.critical_difference == pytest.approx(1.1136, abs=1e-4)
    assert result.p_values[[0, 3, 0], [1, 4, 4]] == pytest.approx(
        [0.0390, 0.0241, 0.0928], abs=1e-4
    )


def test_against_a_baseline_it_is_bonferroni_and_dunns_test():
    table = np.random.default_rng(0).normal([1, 0, 0, 0], size=(14, 4))
    result = nemenyi(table, baseline=1)
    assert result.critical_difference == pytest.approx(1.168, abs=1e-3)
    z = (result.ranks[1] - result.ranks[0]) / np.sqrt(4 * 5 / (6 * 14))
    assert result.p_values[0, 1] == pytest.approx(3 * 2 * stats.norm.sf(z))
    assert np.isnan(result.p_values[0, 2])


def test_the_critical_difference_has_its_root_two():
    assert nemenyi(np.eye(6, 5)).critical_difference == pytest.approx(2.49, abs=0.005)


@given(tables)
def test_friedman_agrees_with_scipy_and_p_values_with_the_critical_difference(table):
    assume(np.ptp(table, axis=1).any())
    result = nemenyi(table)
    wanted = stats.friedmanchisquare(*table.T)
    assert result.statistic == pytest.approx(wanted.statistic, abs=1e-9)
    gaps = np.abs(result.ranks[:, None] - result.ranks)
    assert ((result.p_values < 0.05) == (gaps > result.critical_difference)).all()
    assert nemenyi(table[:, ::-1]).ranks[::-1] == pytest.approx(result.ranks)


def test_two_methods_give_the_sign_test():
    result = nemenyi(np.array([[1, 0]] * 9 + [[0, 1]] + [[1, 1]] * 2))
    assert result.statistic == pytest.approx((9 - 1) ** 2 / 10)
    assert result.better[0, 1]


def test_all_tied_even_to_rounding():
    result = nemenyi(np.array([[0.1 + 0.2, 0.3]] * 30))
    assert (result.statistic, result.p, result.better[0, 1]) == (0, 1, False)
    assert result.p_values == pytest.approx(np.ones((2, 2)))


def test_a_missing_cell_is_refused():
    with pytest.raises(ValueError, match="every cell"):
        nemenyi(np.array([[1, np.nan], [0, 1]]))


def test_tiny_numbers_are_not_ties():
    assert nemenyi(np.array([[2e-15, 1e-15]] * 9)).ranks.tolist() == [1, 2]


@pytest.mark.parametrize("methods", [2, 3, 8])
@pytest.mark.parametrize("blocks", [2, 3, 4, 5])
def test_too_few_blocks_means_that_a_clean_sweep_shows_nothing(blocks, methods):
    result = nemenyi(np.tile(np.arange(methods, dtype=float), (blocks, 1)))
    assert result.too_few_blocks == (not result.better.any())
    assert result.f_statistic is None


def test_pairs_that_share_classes_make_friedman_reject_equal_methods():
    """Each method suits some classes by chance, and a pair's score has as much noise again."""
    random, pairs = np.random.default_rng(0), np.array(list(combinations(range(6), 2)))

    friedman = partial(nemenyi, baseline=0)  # which spares the integrals of all 210 pairs

    def share_rejected(classes):
        suited = random.normal(size=(200, classes.max() + 1, 21))
        tables = suited[:, classes].sum(axis=2) + random.normal(0, np.sqrt(2), (200, 15, 21))
        return np.mean([friedman(table).p < 0.05 for table in tables])

    assert share_rejected(pairs) > 0.9
    assert share_rejected(np.arange(30).reshape(15, 2)) < 0.08


@pytest.mark.parametrize("blocks", [4, 8, 21])
def test_two_equal_methods_differ_no_more_often_than_the_level(blocks):
    false_rate = 0
    for wins in range(blocks + 1):
        first = (np.arange(blocks) < wins).astype(float)
        result = nemenyi(np.column_stack([first, 1 - first]))
        false_rate += result.better.any() * math.comb(blocks, wins) / 2**blocks
    assert false_rate <= 0.05
    assert result.better[0, 1] == (blocks > 4)
