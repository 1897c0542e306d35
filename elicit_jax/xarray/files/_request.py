"""What is to be scored, and how."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from .._areas import Rule
from .._times import TimeIs
from .._zarr import Zeros


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """The fields are the options of `elicit score`."""

    forecast: Path
    truth: Path
    variables: Sequence[str] = ()
    """Each is `NAME`, or `NAME=NAME_IN_TRUTH`."""
    by: Sequence[str] = ()
    where: Sequence[tuple[str, str]] = ()
    exclude: Sequence[tuple[str, str]] = ()
    ignore: Sequence[str] = ()
    transform: str | None = None
    member_dim: str | None = None
    time_is: TimeIs = None
    latitude: Rule = "area"
    zarr_zeros: Zeros = None
    estimator: str = "ecdf"
    nan_policy: str = "propagate"
    sort_quantiles: bool = False
    out: Path | None = None
    scheduler: str | None = None
