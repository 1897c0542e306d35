"""Labelled arrays and gridded files to scores."""

from .._extras import needs_extra

with needs_extra("xarray"):
    from ._areas import latitude_weights as latitude_weights
    from ._mean import mean as mean
    from ._score import score as score
    from ._times import at_valid_time as at_valid_time
    from ._zarr import open_zarr as open_zarr
