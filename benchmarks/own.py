"""A user's own entropy or score, timed as the built-in ones are."""

import enum
import functools
import runpy
from collections.abc import Iterator
from typing import Any

import numpy as np
import typer

import elicit_jax as ej

from .classes import logits_and_labels
from .densities import normal_laws
from .properties import reports
from .workload import Workload, standard_normal


class Kind(enum.StrEnum):
    CLASSES = "classes"
    ENSEMBLE = "ensemble"
    VECTORS = "vectors"
    QUANTILES = "quantiles"
    NORMAL = "normal"
    REPORT = "report"


def _quantiles(values: Any) -> ej.Quantiles:
    return ej.Quantiles(values, np.arange(1, 20) / 20)


# The constructor, the usual length and the data.
_KINDS = {
    Kind.CLASSES: (lambda logits: ej.Categorical(logits=logits), 400_000, logits_and_labels(10)),
    Kind.ENSEMBLE: (ej.Ensemble, 30_000, standard_normal((51,), ())),
    Kind.VECTORS: (ej.VectorEnsemble, 4000, standard_normal((50, 8), (8,))),
    Kind.QUANTILES: (_quantiles, 400_000, standard_normal((19,), ())),
    Kind.NORMAL: (ej.Normal, 50_000, normal_laws),
    Kind.REPORT: (lambda report: report, 1_000_000, reports()),
}


def workloads(targets: list[str], kind: Kind) -> Iterator[Workload]:
    """Each target is FILE.py:NAME: an entropy, a property, or `score(forecast, outcome)`."""
    for target in targets:
        file, _, name = target.rpartition(":")
        if not file or not callable(found := runpy.run_path(file).get(name)):
            raise typer.BadParameter(
                f"{target!r} is not the FILE.py:NAME of a score or an entropy."
            )
        found = found() if isinstance(found, type) else found
        build, length, draw = _KINDS[kind]
        if isinstance(found, ej.Property):
            build, length, _ = _KINDS[Kind.REPORT]
            draw = reports(*found.report_shape)
        ours = functools.partial(_on_arrays, getattr(found, "score", found), build)
        yield Workload(name, length, draw, ours, quick=True)


def _on_arrays(score: Any, build: Any, *arrays: Any) -> Any:
    return score(build(*arrays[:-1]), arrays[-1])
