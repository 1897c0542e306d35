"""The values that a forecast's parameter may take, declared on its field."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Array


@dataclasses.dataclass(frozen=True)
class Domain:
    need: str
    """Completes the sentence "`argument` must ..."."""
    excludes: Callable[[Array], Array] | None
    """Which entries are invalid. NaN is missing, and never is."""
    typical: float
    """A valid value, to stand in for masked cases."""
    to_free: Callable[[Array], Array] | None = None
    """Maps the interior onto the real line. `None` for a parameter that is given, not estimated."""
    from_free: Callable[[Array], Array] | None = None


REAL = Domain("be a number", None, 0.0, jnp.positive, jnp.positive)
GIVEN = Domain("be a number", None, 0.0)
NON_NEGATIVE = Domain("not be negative", lambda x: x < 0, 0.25, jnp.log, jnp.exp)
POSITIVE = Domain(
    "be positive and finite", lambda x: (x <= 0) | (x == jnp.inf), 3.0, jnp.log, jnp.exp
)
PROBABILITY = Domain("lie in [0, 1]", lambda x: (x < 0) | (x > 1), 0.25, logit, jax.nn.sigmoid)
COUNT = Domain(
    "be a whole number, not negative", lambda x: (x < 0) | (jnp.floor(x) < x) | (x == jnp.inf), 3.0
)


def _against_last(logs: Array) -> Array:
    return logs[..., :-1] - logs[..., -1:]


def _with_last(free: Array) -> Array:
    return jnp.concatenate([free, jnp.zeros((*free.shape[:-1], 1), free.dtype)], axis=-1)


LOGITS = dataclasses.replace(REAL, to_free=_against_last, from_free=_with_last)
SHARES = dataclasses.replace(
    NON_NEGATIVE,
    to_free=lambda x: _against_last(jnp.log(x)),
    from_free=lambda free: jax.nn.softmax(_with_last(free)),
)


def parameter(domain: Domain, **options: Any) -> Any:
    """A field of a forecast whose entries lie in `domain`."""
    return eqx.field(metadata={"domain": domain}, **options)


def domains_of(module: eqx.Module) -> dict[str, Domain]:
    """The module's own declared parameters, by name, apart from those that are `None`."""
    declared = ((f.name, f.metadata.get("domain")) for f in dataclasses.fields(module))
    return {name: own for name, own in declared if own and getattr(module, name) is not None}
