"""Samples that are draws of a vector: the energy and variogram scores."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ... import scores
from ...forecasts import VectorEnsemble
from .._columns import COMPONENT_SET, FILE, MODEL, OUTCOME, REASON, TYPE, TYPE_ID, VALUE, label
from .._options import Options
from .._tasks import Tasks
from ._parts import COUNT, by_shape, flat, unscored, with_arrays
from ._samples import ONE_DRAW

JOINT = "joint_sample"
# The energy score takes all pairs of draws, and the variogram score all pairs of components.
_MOST_DRAWS, _MOST_COMPONENTS = 20_000, 5_000
_DRAWS, _PLACES = "__draws", "__places"


def score_joint(samples: pl.DataFrame, tasks: Tasks, options: Options) -> Iterator[pl.DataFrame]:
    """A row for each vector. `samples` have outcomes, and a `REASON` if they cannot be scored."""
    for joint in tasks.joints:
        applies = pl.all_horizontal(
            pl.repeat(True, pl.len()),
            *(pl.col(n).cast(pl.String).is_in(v).fill_null(False) for n, v in joint.tasks.items()),
        )
        chosen, samples = samples.filter(applies), samples.filter(~applies)
        if joint.across and chosen.height:
            yield from _score_vectors(chosen.sort(joint.across), joint.across, tasks, options)


def _score_vectors(
    samples: pl.DataFrame, across: list[str], tasks: Tasks, options: Options
) -> Iterator[pl.DataFrame]:
    # Draws are in the order of their labels, so equal lists of labels align them.
    labels = pl.col(TYPE_ID).list.eval(pl.element().to_physical()).hash()
    # The sum of these hashes names a set of components.
    component = pl.struct(pl.col(across).cast(pl.String)).hash().alias(COMPONENT_SET)
    # Where rounds have names, only the file tells which round a row is of.
    fixed = [name for name in tasks.ids if name not in across] + ([] if tasks.round_id else [FILE])
    vectors = (
        samples.with_row_index(_PLACES)
        .with_columns(labels, component, pl.col(VALUE).list.len().alias(_DRAWS))
        .group_by(MODEL, *fixed)
        .agg(
            _PLACES,
            pl.col(COMPONENT_SET).sum(),
            pl.col({FILE, _DRAWS}.difference(fixed)).first(),
            pl.len().cast(pl.Int64).alias(COUNT),
            pl.col(REASON).drop_nulls().min(),
            pl.col(TYPE_ID).n_unique(),
        )
        .filter(pl.col(COUNT) > 1)  # one component alone has its CRPS
        .with_columns(label(JOINT).alias(TYPE), *(label(None).alias(name) for name in across))
    )
    draws = pl.col(_DRAWS)
    faults = {
        "components whose draws have different labels": pl.col(TYPE_ID) > 1,
        f"more than the limit of {_MOST_DRAWS:,} draws": draws > _MOST_DRAWS,
        f"more than the limit of {_MOST_COMPONENTS:,} components": pl.col(COUNT) > _MOST_COMPONENTS,
        ONE_DRAW: (draws == 1) & (options.estimator == "fair"),
    }
    yield vectors.drop_nulls(REASON)
    vectors = vectors.filter(pl.col(REASON).is_null())
    for reason, fault in faults.items():
        yield unscored(vectors.filter(fault), reason)
        vectors = vectors.filter(~fault)

    for group in by_shape(vectors, [draws, pl.col(COUNT)], "shapes of joint samples"):
        components = samples.select(VALUE, OUTCOME)[flat(group, _PLACES)]
        outcome = components[OUTCOME].to_numpy().reshape(group.height, -1)
        forecast = VectorEnsemble(np.swapaxes(flat(components).reshape(*outcome.shape, -1), 1, 2))
        named = (scores.energy_score, scores.variogram_score)
        yield with_arrays(
            group, {s.__name__: s(forecast, outcome, estimator=options.estimator) for s in named}
        )
