"""Proper scoring rules and elicitation on JAX: differentiable, accurate and fast."""

import lazy_loader

# The public names are listed in `__init__.pyi`. Each loads on first use, with only what it needs.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` must work without the extras.
__all__ = [n for n in _names if n != "xarray"]  # pyright: ignore[reportUnsupportedDunderAll]
