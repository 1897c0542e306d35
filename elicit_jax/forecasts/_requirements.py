"""Conditions on the data of a call."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array


class Requirement(NamedTuple):
    """A condition on the data of one argument. NaN is missing, and never violates one."""

    argument: str
    need: str
    """Completes the sentence "`argument` must ..."."""
    violated: Array
    """Has the argument's batch axes, and its event axis if the condition is on single entries."""
    values: Array | None
    """The message quotes this, if given, at the first index where `violated` holds."""
    per_entry: bool = False
    """Whether `violated` has the event axis."""
    gives_nan: bool = False
    """Whether every score is NaN anyway where it fails, so that it is needed only to say why."""


def any_violation(found: list[Requirement]) -> Any:
    """Which cases are invalid."""
    per_case = (r.violated.any(-1) if r.per_entry else r.violated for r in found)
    return functools.reduce(jnp.logical_or, per_case, False)


def total_weight_requirement(weights: Array) -> Requirement:
    """For weights that are divided by their sum."""
    total = weights.sum(-1)
    is_lost = (total == 0) | (total == jnp.inf)
    return Requirement("weights", "have a positive, finite sum", is_lost, total)
