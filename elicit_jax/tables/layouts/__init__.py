"""Hubs, long tables and wide tables to forecasts, one to a row, and their outcomes."""

import os
from pathlib import Path
from typing import Any

from .._options import Options
from ..formats import Reader
from ._hub import open_hub
from ._hub import submissions_folder as submissions_folder
from ._single_table import open_table
from ._source import Source as Source
from ._truth import Truth as Truth


def open_source(source: Any, options: Options, reader: Reader) -> Source:
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return open_hub(Path(source), options, reader)
    return open_table(source, options, reader)
