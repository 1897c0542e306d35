"""A user's loss, in any of its forms, as a table of losses for many forecasts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._user_code import UNTRACEABLE, first_line, reject_indices_past_the_end
from ...forecasts import Categorical
from ...kernels import on_cpu
from ...numerics import call_isolated, divide, times
from .._entropy import Entropy

Rows = Float[np.ndarray, "*batch n"]

_MOST_OUTCOMES, _MOST_UNTRACED_OUTCOMES = 200, 10
_BLOCK = 256


class LossError(ValueError):
    """The loss cannot be audited."""


class Loss(NamedTuple):
    n: int
    table: Callable[[Rows], Rows]
    """Each forecast's loss for each outcome, in float64."""
    entropy: Entropy | None


class ExpectedLoss(Entropy):
    """`Φ(p) = -Σ_y p_y loss(p / Σp, y)`. If the loss is proper, it is this entropy's score."""

    loss: Callable[..., Any]

    def __call__(self, p: Float[Array, " k"]) -> Float[Array, ""]:
        p = jnp.asarray(p, jnp.result_type(p, float))
        return -jnp.sum(times(p, _row(self.loss, divide(p, jnp.sum(p)))))


def read_loss(loss: Any, n: int) -> Loss:
    """Takes `loss(probs, index)`, a score of `Categorical` forecasts, or an entropy."""
    if not isinstance(n, int | np.integer) or not 2 <= n <= _MOST_OUTCOMES:
        raise LossError(f"An audit takes 2 to {_MOST_OUTCOMES} outcomes, got {n!r}.")
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(
            f"`loss` must be a function `loss(probs, index)` or an entropy instance, got {loss!r}."
        )
    score: Any = loss.score if isinstance(loss, Entropy) else loss
    errors = []
    for function in (score, lambda probs, index: score(Categorical(probs), index)):
        try:
            table = _compiled(function, n)
        except UNTRACEABLE as error:
            if isinstance(loss, Entropy):
                raise LossError(f"JAX cannot trace the entropy: {first_line(error)}") from error
            return Loss(n, _interpreted(function, n), None)
        except LossError:
            raise
        except Exception as error:
            errors.append(error)
        else:
            return Loss(n, table, loss if isinstance(loss, Entropy) else ExpectedLoss(function))
    error = errors["needs a forecast" in str(errors[0])]
    raise _failure(error, n) from error


def _row(function: Callable[..., Any], p: Array) -> Array:
    def one(index: Array) -> Array:
        return _number(jnp.asarray(call_isolated(function, p, index), p.dtype))

    return jax.vmap(one)(jnp.arange(len(p)))


def _compiled(function: Callable[..., Any], n: int) -> Callable[[Rows], Rows]:
    block = jax.jit(jax.vmap(lambda p: _row(function, p)))
    with on_cpu():
        block.trace(np.zeros((_BLOCK, n)))
        reject_indices_past_the_end(function, np.full(n, 1 / n), n - 1)

    def table(probs: Rows) -> Rows:
        rows = probs.reshape(-1, n)
        padded = np.resize(rows, (-(-len(rows) // _BLOCK), _BLOCK, n))  # one shape, one compilation
        with on_cpu(), jax.debug_nans(False), jax.debug_infs(False):
            blocks = [block(each) for each in padded]
        return np.concatenate(blocks)[: len(rows)].reshape(probs.shape)

    return table


def _interpreted(function: Callable[..., Any], n: int) -> Callable[[Rows], Rows]:
    """For NumPy code and Python branches: one call for each forecast and outcome."""
    if n > _MOST_UNTRACED_OUTCOMES:
        raise LossError(
            f"JAX cannot trace the loss, which limits it to {_MOST_UNTRACED_OUTCOMES} outcomes. "
            "Write it in `jax.numpy`, with `jnp.where` for branches."
        )

    def one(p: np.ndarray, index: int) -> Any:
        try:
            return _number(np.asarray(function(p.copy(), index), float))
        except LossError:
            raise
        except Exception as error:
            if isinstance(error, ArithmeticError | ValueError) and not 1e-3 / n < p.min():
                return np.nan  # as `math.log(0)` does
            raise _failure(error, n) from error

    def table(probs: Rows) -> Rows:
        with on_cpu(), np.errstate(all="ignore"):
            rows = [[one(p, index) for index in range(n)] for p in probs.reshape(-1, n)]
        return np.reshape(rows, probs.shape)

    table(np.full(n, 1 / n))
    return table


def _number(value: Any) -> Any:
    if value.size != 1:
        raise LossError(f"`loss(probs, index)` must give one number, got shape {value.shape}.")
    return value.reshape(())


def _failure(error: Exception, n: int) -> LossError:
    return LossError(
        f"Calling the loss with {n} outcomes raised {type(error).__name__}: {first_line(error)}"
    )
