"""Forecasts given by an unnormalised density."""

from collections.abc import Callable
from typing import Any

import equinox as eqx

from ._arrays import Data
from ._domains import GIVEN, parameter


class LogDensity(eqx.Module):
    """A forecast given by its log density up to a constant, for `hyvarinen_score`.

    **Arguments:**

    - `fn`: maps one outcome `[d]` to a number, and then outcomes are `[*batch, d]`. If it is
      elementwise, each number is an outcome. It may be a module, whose arrays all cases share.
    - `inputs`: `[*batch, k]`, to condition on. The call is then `fn(outcome, inputs)`.
    """

    fn: Callable[..., Any]
    inputs: Data | None = parameter(GIVEN, default=None)
