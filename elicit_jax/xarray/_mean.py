"""Means of labelled scores, weighted by area."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from ..execution import is_bad_weight, weighted
from ._align import aligned
from ._areas import Rule, grid_weights, with_areas
from ._roles import LATITUDE, find_dimension, listed, quantities, separators


def mean[L: (xr.DataArray, xr.Dataset)](
    scores: L,
    dim: str | Sequence[Hashable] | None = None,
    *,
    weights: xr.DataArray | None = None,
    where: xr.DataArray | None = None,
    latitude: Rule | None = None,
) -> L:
    """`Σ w s / Σ w` in float64, lazy if the scores are.

    **Arguments:**

    - `dim`: the dimensions to average over. By default all but vertical levels and variables,
      which are different quantities.
    - `weights`: non-negative and finite, with the scores' labels in any order.
    - `where`: the cases that count, such as `outcome.notnull()`.
    - `latitude`: `"area"` weights a grid's cells by their areas, `"cos"` its rows by their cosine,
      and `"none"` neither. These multiply the weights. The default is `"area"`, unless `weights`
      vary along latitude, or along all of the grid's dimensions.

    **Returns:** the means. A NaN score that is not masked gives NaN, and so does an empty set.
    """
    given = scores.dims if dim is None else dim
    dims = [given] if isinstance(given, str) else list(given)
    if absent := [name for name in dims if name not in scores.dims]:
        raise ValueError(f"The scores have no dimension {absent[0]!r}, only {listed(scores.dims)}.")
    if isinstance(scores, xr.Dataset):
        options = {"weights": weights, "where": where, "latitude": latitude}
        fields = [with_areas(scores, name) for name in quantities(scores)]
        along = [None if dim is None else [d for d in dims if d in own.dims] for own in fields]
        pairs = zip(fields, along, strict=True)
        return xr.Dataset({own.name: mean(own, over, **options) for own, over in pairs})
    if dim is None:
        apart = separators(scores)
        dims = [name for name in dims if name not in apart or scores.sizes[name] == 1]

    values = scores.variable
    shares = xr.Variable((), np.float64(1))
    if weights is not None:
        shares = shares * _beside(scores, weights, "weights")
    has_own = latitude is None and find_dimension(scores, LATITUDE) in shares.dims
    areas = grid_weights(scores, latitude or ("none" if has_own else "area"))
    if areas is not None and set(areas.dims) & set(dims):
        is_replaced = latitude is None and set(areas.dims) <= set(shares.dims)
        shares = shares if is_replaced else shares * areas
    if where is not None:
        if (mask := _beside(scores, where, "mask")).dtype != bool:
            raise TypeError(f"`where` must be boolean, got {mask.dtype}.")
        values, shares = xr.where(mask, values, 0), xr.where(mask, shares, 0)
    shares = xr.apply_ufunc(_checked, shares, dask="parallelized", output_dtypes=[np.float64])
    # Summing first over the dimensions along which the weights are constant saves most products.
    plain = [name for name in dims if name not in shares.dims]
    count = np.prod([scores.sizes[name] for name in plain])
    rest = [name for name in dims if name in shares.dims]
    values = values.astype(np.float64, copy=False).sum(plain, skipna=False)
    terms = xr.apply_ufunc(weighted, values, shares, dask="allowed")
    total = shares.sum(rest, skipna=False) * count
    means = terms.sum(rest, skipna=False) / total.where(total > 0)
    gone = [name for name, own in scores.coords.items() if set(own.dims) & set(dims)]
    order = [name for name in scores.dims if name not in dims]
    return xr.DataArray(means.transpose(*order), scores.drop_vars(gone).coords, name=scores.name)


def _beside(scores: xr.DataArray, other: xr.DataArray, name: str) -> xr.Variable:
    if not isinstance(other, xr.DataArray):
        raise TypeError(f"The {name} must be a DataArray, got {type(other).__name__}.")
    other = aligned(other, scores, name)
    if stray := [dim for dim in other.dims if dim not in scores.dims]:
        raise ValueError(f"The scores lack the dimension {stray[0]!r} of the {name}.")
    return other.variable.to_base_variable()


def _checked(weights: np.ndarray) -> np.ndarray:
    if np.any(is_bad := is_bad_weight(weights)):
        raise ValueError(f"`weights` must be finite and not negative, got {weights[is_bad][0]}.")
    return weights
