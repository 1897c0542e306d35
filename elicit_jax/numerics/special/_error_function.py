"""The complementary error function without its Gaussian factor."""

from jaxtyping import Array

from ._elementary import polynomial

# `(x + K) exp(x²) erfc(x)` in powers of `(x - K) / (x + K)`, for `x` from 0 until erfc underflows.
# The coefficients are those of mpmath's `chebyfit`.
# fmt: off
_SCALED_ERFC = {
    4: (3, (
        1.07400691, -0.883394458, 0.590228352, -0.310466774, 0.119527861, -0.0268348341,
        -0.00121731153, 0.00307329184, -0.000503894893, -0.000335315893,
    )),
    8: (4, (
        1.095995661000491, -0.9765487290808819, 0.7732087022652439, -0.5408538313132419,
        0.33085158787763863, -0.17401093723986427, 0.07638151491740706, -0.026370053338290164,
        0.006112055566134773, -0.00028095891509173886, -0.00045505211565339735,
        0.00017681326980335002, -3.637348737745137e-06, -1.8863085065940415e-05,
        4.699468592112536e-06, 1.4304357923514167e-06, -8.529193894784008e-07,
        -8.588105437925384e-08, 1.28278687706342e-07, 1.0166378679837788e-08,
        -1.5333374937020592e-08, -3.3614443598719557e-09,
    )),
}
# fmt: on


def scaled_erfc(x: Array) -> Array:
    """`exp(x²) erfc(x)`, for finite `x >= 0`. It is only rough where erfc underflows."""
    shift, coefficients = _SCALED_ERFC[x.dtype.itemsize]
    inverse = 1 / (x + shift)
    return inverse * polynomial((x - shift) * inverse, coefficients)
