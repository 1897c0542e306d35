"""Taking in the property that a report is of."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..kernels import on_cpu
from ..properties import Linked, Mean, Property, Verdict, elementwise
from ._cases import Vector, on_host


def checked_property(given: Any) -> Property:
    if isinstance(given, Verdict):
        if given.derived is None:
            raise ValueError(
                f'The statistic has no identification function: its verdict is "{given.verdict}".'
            )
        given = given.derived
    if not isinstance(given, Property):
        raise TypeError(
            "`property` must be a property, such as `ej.properties.Mean()`, or the result of "
            f"`ej.elicit`, got {given!r}."
        )
    return on_host(given)


def scalar_property(given: Any, caller: str) -> Property:
    own = checked_property(given)
    if own.report_shape or own.outcome_shape:
        advice = (
            "For the mean of a number, pass `vector=False`."
            if isinstance(own, Mean)
            else "Give one level at a time, or use `calibration_test`, which takes vectors."
        )
        raise ValueError(
            f"`{caller}` orders reports along a line, so report and outcome must be single "
            f"numbers, but this `{type(own).__name__}` has vectors. {advice}"
        )
    return own


def unlinked(own: Property) -> Property:
    """The property under any links. A monotone link changes no diagnostic but for its axis."""
    return unlinked(own.base) if isinstance(own, Linked) else own


def to_unlinked(own: Property, reports: Vector) -> Vector:
    if not isinstance(own, Linked):
        return reports
    inner = _mapped(own.inverse, reports)
    if (bad := ~np.isfinite(inner)).any():
        raise ValueError(f"The property's `inverse` is not finite at {reports[bad][0]}.")
    return to_unlinked(own.base, inner)


def from_unlinked(own: Property, reports: Vector) -> Vector:
    if not isinstance(own, Linked):
        return reports
    return _mapped(own.link, from_unlinked(own.base, reports))


def _mapped(function: Callable[..., Any], values: Vector) -> Vector:
    with on_cpu():
        return np.asarray(elementwise(function, jax.numpy.array(values)))
