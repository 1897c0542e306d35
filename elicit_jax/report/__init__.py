"""A scored table as one self-contained HTML page."""

from ._page import check_name as check_name
from ._page import write_report as write_report
