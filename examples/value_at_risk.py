"""A joint model of value at risk and expected shortfall, trained on the FZ0 loss and backtested.

Needs the package arch, for its daily prices of the S&P 500 from 1999 to 2018.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from arch.data import sp500

import elicit_jax as ej

LEVEL, YEAR = 0.025, 250
RISK = ej.properties.VarEs(LEVEL)


class Garch(eqx.Module):
    """VaR and ES are multiples of a volatility that rises after losses. All fields are free."""

    log_floor: jax.Array
    memory: jax.Array
    log_multiples: jax.Array

    def __call__(self, returns):
        """The report for each day, from the days before it."""
        keep = jax.nn.sigmoid(self.memory)

        def next_day(variance, change):
            news = jnp.exp(self.log_floor) + jnp.minimum(change, 0) ** 2
            return keep * variance + (1 - keep) * news, variance

        volatility = jnp.sqrt(jax.lax.scan(next_day, jnp.ones(()), returns)[1])
        return -volatility[:, None] * jnp.cumsum(jnp.exp(self.log_multiples))  # so ES < VaR < 0


def historical(returns):
    """VaR and ES of the year before each day, from the second year on."""
    years = np.lib.stride_tricks.sliding_window_view(returns[:-1], YEAR)
    var = np.quantile(years, LEVEL, axis=1, keepdims=True)
    return np.column_stack([var, np.mean(years, axis=1, where=years <= var)])


def main(steps=500):
    returns = 100 * np.diff(np.log(sp500.load()["Adj Close"].to_numpy()))
    past, later = returns[: 12 * YEAR], returns[12 * YEAR :]
    model = Garch(jnp.array(-2.0), jnp.array(2.0), jnp.array([1.0, 0.0]))
    optimiser = optax.adam(optax.cosine_decay_schedule(0.05, steps))
    state = optimiser.init(model)

    @jax.jit
    def step(model, state):
        gradient = jax.grad(lambda model: ej.average(RISK.score(model(past), past)))(model)
        updates, state = optimiser.update(gradient, state)
        return eqx.apply_updates(model, updates), state

    for _ in range(steps):
        model, state = step(model, state)

    reports = {"model": np.asarray(model(returns)), "historical": historical(returns)}
    losses = {}
    for name, report in reports.items():
        report = report[-len(later) :]
        losses[name], backtest = RISK.score(report, later), ej.diagnostics.calibration_test
        print(
            f"{name:10} FZ0 {losses[name].mean():.3f}; VaR exceeded on "
            f"{np.mean(later <= report[:, 0]):.1%} of days; "
            f"backtest p = {backtest(report, later, RISK).p_value:.3f}"
        )
    difference = ej.compare.diebold_mariano(losses["model"], losses["historical"])
    print(difference)
    return difference


if __name__ == "__main__":
    main()
