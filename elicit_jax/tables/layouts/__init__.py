"""Hubs, long tables and wide tables to forecasts, one to a row, and their outcomes."""

import os
from pathlib import Path
from typing import Any

from .._options import Options
from ..formats import Reader
from ._hub import open_hub
from ._hub_files import hub_folders
from ._single_table import open_table
from ._source import Source as Source
from ._truth import Truth as Truth


def open_source(source: Any, options: Options, reader: Reader) -> Source:
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        return open_hub(Path(source), options, reader)
    return open_table(source, options, reader)


def inputs_of(source: Any, options: Options) -> list[Path]:
    """The files and folders that hold everything which `open_source` may read."""
    truth = [Path(one) for one in options.truth if isinstance(one, str | os.PathLike)]
    if not isinstance(source, str | os.PathLike):
        return truth
    return [*(hub_folders(Path(source)) if os.path.isdir(source) else [Path(source)]), *truth]
