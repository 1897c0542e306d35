import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtri

import elicit_jax as ej

numbers = st.floats(-100, 100)


def test_worked_example():
    forecast = ej.Quantiles([-1, 1, 2], [0.25, 0.5, 0.75])
    assert_allclose(ej.quantile_score(forecast, 3), [1, 1, 0.75])
    assert_allclose(ej.interval_score(forecast, 3), 3 + 4 * 1)
    assert_allclose(ej.wis(forecast, 3), (0.25 * 7 + 0.5 * 2) / 1.5)
    assert_allclose(ej.wis_parts(forecast, 3), [0.75 / 1.5, 0, 2 / 1.5])


@pytest.mark.parametrize("levels", [(0.9, 0.5, 0.1, 0.0, 1.0), (0.2, 0.8, 0.6, 0.4)])
@given(values=st.lists(numbers, min_size=5, max_size=5), outcome=numbers)
def test_parts_add_up_even_where_quantiles_cross(levels, values, outcome):
    forecast = ej.Quantiles(values[: len(levels)], levels)
    total = 2 * ej.quantile_score(forecast, outcome).mean()
    assert_allclose(
        [ej.wis(forecast, outcome), sum(ej.wis_parts(forecast, outcome))], total, atol=1e-12
    )


def test_many_levels_approach_the_crps():
    levels = (np.arange(400) + 0.5) / 400
    forecast = ej.Quantiles(jax.scipy.special.ndtri(levels), levels)
    assert_allclose([ej.wis(forecast, 0.5), sum(ej.wis_parts(forecast, 0.5))], 0.331404, atol=1e-4)


def test_infinite_quantiles_at_levels_0_and_1_cost_nothing():
    forecast = ej.Quantiles([-np.inf, 1, np.inf], [0, 0.5, 1])
    assert_allclose(ej.wis(forecast, 4), 1)
    assert_allclose(ej.wis_parts(forecast, 4), [0, 0, 1])


def test_gradient_at_a_tie_is_the_middle_one():
    gradient = jax.grad(lambda q: ej.quantile_score(ej.Quantiles(q, [0.1, 0.5]), 1.0).sum())
    assert_allclose(gradient(np.ones(2)), [0.4, 0], atol=1e-7)


def test_dispersion_on_a_large_offset():
    forecast = ej.Quantiles(np.float32([1e6, 1e6 + 0.5, 1e6 + 1]), [0.1, 0.5, 0.9])
    assert_allclose(ej.wis_parts(forecast, 0).dispersion, 0.1 / 1.5, rtol=1e-6)


def test_intervals_by_coverage_and_with_unequal_tails():
    forecast = ej.Quantiles([0, 1, 2, 3], np.float32([0.05, 0.25, 0.75, 0.95]))
    assert_allclose(ej.interval_score(forecast, [-1, 4], coverage=0.9), 23, rtol=1e-6)
    assert_allclose(ej.interval_score(ej.Quantiles([5, 1], [0.8, 0.1]), [0, 3, 6]), [14, 4, 9])
    with pytest.raises(ValueError, match="`coverage=` to pick two"):
        ej.interval_score(forecast, 0)
    with pytest.raises(ValueError, match="match two of the levels"):
        ej.interval_score(forecast, 0, coverage=0.8)


def test_bad_levels_are_named():
    with pytest.raises(ValueError, match="symmetric"):
        ej.wis_parts(ej.Quantiles([0, 1], [0.1, 0.8]), 0)
    with pytest.raises(ValueError, match="one entry for each"):
        ej.Quantiles([0, 1], [0.5])
    with pytest.raises(TypeError, match="static"):
        jax.jit(ej.Quantiles)(np.zeros(1), np.zeros(1))


@pytest.mark.parametrize("levels", [[0.25, 0.5, 0.5], [0.1, 0.5, float(np.float32(0.1))]])
def test_a_repeated_level_is_refused(levels):
    with pytest.raises(ValueError, match="is repeated"):
        ej.Quantiles([1, 2, 2], levels)
    assert ej.Quantiles([1, 2], [1e-8, 1e-7]).levels == (1e-8, 1e-7)


def test_the_crps_weighs_uneven_levels_by_their_cells():
    # The cells are 0.35 to 0.55, 0 to 0.35 and 0.55 to 1, and the pinball losses 1, 0.8 and 0.6.
    forecast = ej.Quantiles([1, -1, 2], [0.5, 0.2, 0.6])
    assert_allclose(ej.crps(forecast, 3), 2 * (0.2 * 1 + 0.35 * 0.8 + 0.45 * 0.6))
    m5 = np.array([0.005, 0.025, 0.165, 0.25, 0.5, 0.75, 0.835, 0.975, 0.995])
    outcomes = ndtri((np.arange(2000) + 0.5) / 2000)
    assert_allclose(ej.crps(ej.Quantiles(ndtri(m5), m5), outcomes).mean(), np.pi**-0.5, rtol=0.05)


@pytest.mark.parametrize("levels", [[0.5], [0.9, 0.1, 0.5], np.round(np.arange(1, 12) / 12, 3)])
def test_the_crps_of_even_levels_is_the_wis(levels):
    forecast = ej.Quantiles(ndtri(levels), levels)
    assert ej.crps(forecast, 0.3) == ej.wis(forecast, 0.3)
