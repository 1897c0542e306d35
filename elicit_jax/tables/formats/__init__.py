"""Files and frames to a `Table`, whose columns can be read as labels or as numbers."""

from ._reader import SUFFIXES as SUFFIXES
from ._reader import Reader as Reader
from ._reader import format_of as format_of
from ._table import Landmarks as Landmarks
from ._table import Table as Table
