"""Censored-normal regression of Innsbruck rain on an ensemble, fitted by minimum CRPS.

    python examples/innsbruck_rain.py rain.csv

The table is `RainIbk` of the R package crch (Messner, Mayr and Zeileis; GPL), with the columns
`date`, `rain` and `rainfc.1` to `rainfc.11`. In R: `write.csv(cbind(date = rownames(RainIbk),
RainIbk), "rain.csv", row.names = FALSE)`. Jordan, Krüger and Lerch (2019) reach a CRPS of 0.876.
"""

import sys

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import polars as pl

import elicit_jax as ej


class Regression(eqx.Module):
    """The location follows the ensemble's mean, and the log scale its log spread."""

    loc: np.ndarray
    log_scale: np.ndarray

    def __call__(self, members):
        loc = self.loc[0] + self.loc[1] * members.mean(-1)
        log_scale = self.log_scale[0] + self.log_scale[1] * jnp.log(members.std(-1, ddof=1))
        return ej.Censored(ej.Normal(loc, jnp.exp(log_scale)), lower=0.0)


def main(path):
    table = pl.read_csv(path, infer_schema_length=None)
    # Square roots bring rain nearer to a censored normal law. The spread needs a logarithm.
    members, rain = (
        np.sqrt(table.select("^rainfc.*$").to_numpy()),
        np.sqrt(table["rain"].to_numpy()),
    )
    dates, usable = table["date"].to_numpy().astype("datetime64[D]"), members.std(-1) > 0
    train = usable & (dates <= np.datetime64("2004-11-30"))
    test = usable & (dates >= np.datetime64("2005-01-01"))
    print(f"{(~usable).sum()} days on which all members agree are left out.")

    start = Regression(loc=np.array([0.0, 1.0]), log_scale=np.zeros(2))
    fitted = ej.fit(ej.crps, start, rain[train], inputs=members[train])
    for name in ("loc", "log_scale"):
        print(name, getattr(fitted.model, name), "±", getattr(fitted.standard_errors, name))
    scores = {
        "raw ensemble": ej.crps(ej.Ensemble(members[test]), rain[test]).mean(),
        "regression": ej.crps(fitted.model(members[test]), rain[test]).mean(),
    }
    for name, score in scores.items():
        print(f"CRPS from 2005 on, {name}: {score:.3f}")
    return fitted, scores


if __name__ == "__main__":
    main(*sys.argv[1:])
