"""The `elicit` command: arguments in, text out."""

from ._app import app as app
from ._process import main as main
