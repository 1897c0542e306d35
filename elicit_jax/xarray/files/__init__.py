"""NetCDF and Zarr files to mean scores, a block at a time, here or on a Dask cluster."""

from ._request import Request as Request
from ._summary import Summary as Summary
from ._summary import score_files as score_files
