"""The hypergeometric family."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..forecasts import COUNT, Data, Requirement, parameter
from ..kernels import repeat_while
from ..numerics import Batch
from ..numerics.special import both_log_tails
from ._binomial import log_binomial_mass
from ._counts import Counts
from ._family import Needs
from ._parameters import shared
from ._per_case import Pair


class Hypergeometric(Counts):
    """How many `marked` items come up in `draws` from them and the `unmarked`, without replacement.

    SciPy's arguments are `(marked + unmarked, marked, draws)`. Parameters are `[*batch]`.

    **Reference:** Jordan, Krüger and Lerch (2019), for the CRPS.
    """

    marked: Data = parameter(COUNT)
    unmarked: Data = parameter(COUNT)
    draws: Data = parameter(COUNT)

    def __init__(self, marked: Data, unmarked: Data, draws: Data) -> None:
        self.marked, self.unmarked, self.draws = shared(
            marked=marked, unmarked=unmarked, draws=draws
        )

    def requirements(self, outcome: Array, eps: float) -> Needs:
        too_many = self.draws > self.marked + self.unmarked
        own = Requirement("draws", "be at most `marked + unmarked`", too_many, self.draws)
        return [*super().requirements(outcome, eps), own]

    def _counts(self) -> tuple[Batch, Batch, Batch]:
        return jax.lax.stop_gradient((self.marked, self.unmarked, self.draws))

    def _support(self) -> Pair:
        marked, unmarked, draws = self._counts()
        return jnp.maximum(draws - unmarked, 0), jnp.minimum(draws, marked)

    def _mean_and_variance(self) -> Pair:
        marked, unmarked, draws = self._counts()
        total = jnp.maximum(marked + unmarked, 1)
        mean = draws * (marked / total)
        return mean, mean * (unmarked / total) * ((total - draws) / jnp.maximum(total - 1, 1))

    def _log_mass(self, k: Batch) -> Batch:
        # Binomial draws from both groups, given their total. Any probability gives the same.
        marked, unmarked, draws = self._counts()
        total = marked + unmarked
        chances = draws / jnp.maximum(total, 1), (total - draws) / jnp.maximum(total, 1)
        own = log_binomial_mass(k, marked, *chances)
        others = log_binomial_mass(draws - k, unmarked, *chances)
        return own + others - log_binomial_mass(draws, total, *chances)

    def _log_tails_at(self, k: Batch) -> Pair:
        # Summed away from the mean, until the terms no longer count.
        marked, unmarked, draws = self._counts()
        is_lower = k + 0.5 < self._mean_and_variance()[0]
        first, eps = jnp.where(is_lower, k, k + 1), jnp.finfo(k.dtype).eps

        def add(state: Any) -> Any:
            j, term, total = state
            down = j / (marked - j + 1) * ((unmarked - draws + j) / (draws - j + 1))
            up = (marked - j) / (j + 1) * ((draws - j) / (unmarked - draws + j + 1))
            term = jnp.where(term > eps / 64, term * jnp.where(is_lower, down, up), 0)
            return j + jnp.where(is_lower, -1, 1), term, total + term

        ones = jnp.ones_like(first)
        *_, total = repeat_while(lambda s: (s[1] > 0).any(), add, (first, ones, ones))
        return both_log_tails(self._log_mass(first) + jnp.log(total), is_lower)
