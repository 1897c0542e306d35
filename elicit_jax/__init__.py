"""Proper scoring rules and elicitation on JAX: differentiable, accurate and fast."""

import lazy_loader

# The public names are listed in `__init__.pyi`. Each loads on first use, with only what it needs.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "xarray"]  # that one needs an extra
