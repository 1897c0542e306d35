"""Area weights for averages over a grid."""

import jax.numpy as jnp
import numpy as np

from ..forecasts import Data, as_data, for_jax
from ._call import is_host_call
from ._precision import precision_of


def latitude_weights(latitude: Data) -> Data:
    """`cos(latitude)`, for `average` over a regular grid of latitudes and longitudes.

    **Arguments:**

    - `latitude`: in degrees from -90 to 90, any shape. `average` broadcasts weights from the last
      axis, so for scores `[..., latitude, longitude]` pass `latitude[:, None]`.

    **Returns:** weights of the same shape, exactly 0 at the poles.
    """
    latitude = as_data(latitude, "latitude")
    if not is_host_call(latitude):
        latitude = jnp.asarray(for_jax(latitude))
        from_pole = 90 - jnp.abs(latitude.astype(precision_of(latitude)))
        return jnp.sin(jnp.radians(jnp.where(from_pole < 0, jnp.nan, 1) * from_pole))

    latitude = np.asarray(latitude)
    from_pole = 90 - np.abs(latitude.astype(np.float64))
    if np.any(from_pole < 0):
        index = tuple(map(int, np.argwhere(from_pole < 0)[0]))
        raise ValueError(
            f"`latitude` must lie in [-90, 90], got {latitude[index]} "
            f"at index {', '.join(map(str, index)) or '()'}."
        )
    is_narrow = latitude.dtype.kind not in "iub" and latitude.itemsize <= 4
    return np.sin(np.radians(from_pole)).astype(np.float32 if is_narrow else np.float64)
