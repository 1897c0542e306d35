"""Scoring NumPy data: NumPy out, and a `ValueError` for invalid input."""

import math
from typing import Any

import jax

from ..forecasts import Data, Shape
from ..kernels import on_cpu
from ._formula import Arguments, Program
from ._in_chunks import score_in_chunks
from ._in_place import score_in_place
from ._violations import raise_if_invalid


def run_on_host(
    program: Program, option_arrays: list[Data], arguments: Arguments, where: Any, batch: Shape
) -> Any:
    tree = option_arrays, program.formula.narrowed(arguments), where
    with on_cpu():
        result = score_in_place(program, tree)
        if result is None:
            result = score_in_chunks(program, tree, batch)
        # Invalid data gives NaN, so a result without one needs no second look at the data.
        for scores in jax.tree.leaves(result):
            if scores.size and math.isnan(scores.min()):
                raise_if_invalid(program, option_arrays, arguments, scores, batch)
    return result if batch else jax.tree.map(lambda scores: scores[()], result)
