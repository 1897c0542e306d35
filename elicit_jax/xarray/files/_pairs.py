"""Which variable of the truth belongs to each of the forecast's."""

import xarray as xr

from .._cf import helpers
from .._roles import listed, quantities
from ._request import Request


def paired_names(
    forecasts: xr.Dataset, truths: xr.Dataset, request: Request, notes: list[str]
) -> dict[str, str]:
    # Sorted, because Zarr lists its arrays in no fixed order.
    first, second = (
        sorted(str(n) for n in quantities(d) if d[n].ndim) for d in (forecasts, truths)
    )
    if request.variables:
        halves = (text.partition("=") for text in request.variables)
        pairs = {name: other or name for name, _, other in halves}
        sides = ((request.forecast, pairs, forecasts), (request.truth, pairs.values(), truths))
        for path, wanted, dataset in sides:
            present = sorted(
                str(n) for n, c in dataset.items() if c.ndim and c.dtype.kind in "fiub"
            )
            if absent := [name for name in wanted if name not in present]:
                raise ValueError(f"{path} has no variable {absent[0]!r}, only {listed(present)}.")
        return pairs
    notes += [
        f"{name}: not scored, as it describes another variable"
        for name in sorted(helpers(forecasts, "ancillary_variables"), key=str)
    ]
    if len(first) == len(second) == 1 and first != second:
        notes.append(f"{first[0]}: scored against the truth's only variable, {second[0]}")
        return {first[0]: second[0]}
    if not (pairs := {name: name for name in first if name in second}):
        raise ValueError(
            f"{request.forecast} has the variables {listed(first)}, and {request.truth} has "
            f"{listed(second)}. Pair them with --variable NAME=NAME_IN_TRUTH."
        )
    notes += [f"{name}: not scored, as the truth lacks it" for name in first if name not in pairs]
    return pairs
