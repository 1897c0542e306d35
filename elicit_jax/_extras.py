"""Importing what only an extra installs."""

import contextlib
from collections.abc import Iterator


class MissingExtraError(ModuleNotFoundError):
    """A feature needs packages that are not installed."""


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: say how to install the package that they lack."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = (
            f"This needs {error.name}, which comes with the `{extra}` extra. "
            f'In a clone of elicit_jax, run: pip install ".[{extra}]"'
        )
        raise MissingExtraError(message, name=error.name) from error
