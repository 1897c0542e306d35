"""A density for an ensemble."""

import jax.numpy as jnp
from jaxtyping import Array

from ..execution import Formula, score_cases
from ..forecasts import Data, Ensemble, as_data, axes_of, common_axes, omits_nan, shape_of
from ._mixture import Mixture
from ._normal import Normal


def kernel_density(
    ensemble: Ensemble, bandwidth: Data | None = None, *, nan_policy: str = "propagate"
) -> Mixture:
    """The mixture of a normal law about each member, for the scores that need a density.

    **Arguments:**

    - `bandwidth`: the laws' standard deviation, one number or `[*batch]`. By default it is
      `1.06 min(sd, IQR / 1.34) m^(-1/5)`, with the standard deviation alone where the IQR is 0.
      Weighted members have no default.
    - `nan_policy`: `"omit"` skips NaN members.

    **Reference:** Jordan, Krüger and Lerch (2019).
    """
    if not isinstance(ensemble, Ensemble):
        raise TypeError(f"`kernel_density` needs an `ej.Ensemble`, got {type(ensemble).__name__}.")
    omit_nan = omits_nan(nan_policy)
    members, weights = ensemble.members, ensemble.weights
    axes = common_axes([axes_of(ensemble, "ensemble"), axes_of(bandwidth, "bandwidth")])
    if bandwidth is None:
        if weights is not None or ensemble.n_members == 1:
            raise ValueError("Give a `bandwidth` for weighted `members`, or for a single one.")
        bandwidth = score_cases(_BANDWIDTH, ensemble, 0.0, None, omit_nan)
    if omit_nan:
        members, weights = score_cases(_PRESENT, ensemble, 0.0, None)
    scale = as_data(bandwidth, "bandwidth")
    components = Normal(members, scale[..., None] if shape_of(scale) else scale)
    return Mixture(components, 1.0 if weights is None else weights)._labelled(axes)


def _bandwidth(ensemble: Ensemble, _dummy: Array, omit_nan: bool) -> Array:
    if not omit_nan:  # the member itself spoils its case. From here it could spoil a masked one.
        ensemble = Ensemble(jnp.nan_to_num(ensemble.members, posinf=0, neginf=0))
    members, weights = ensemble.empirical_law(omit_nan)
    count = jnp.sum(weights > 0, axis=-1).astype(members.dtype)
    gaps = members - jnp.sum(weights * members, axis=-1, keepdims=True)
    variance = jnp.sum(weights * gaps * gaps, axis=-1) * count / (count - 1)
    deviation = jnp.where(variance == 0, 0, jnp.sqrt(jnp.where(variance == 0, 1, variance)))
    quantile = jnp.nanquantile if omit_nan else jnp.quantile
    low, high = quantile(ensemble.members, jnp.array([0.25, 0.75], members.dtype), axis=-1)
    spread = jnp.where(high > low, jnp.minimum(deviation, (high - low) / 1.34), deviation)
    return 1.06 * spread * count**-0.2


_BANDWIDTH = Formula("kernel_density", _bandwidth, (Ensemble,))
_PRESENT = Formula("kernel_density", lambda own, _: own.empirical_law(True), (Ensemble,))
