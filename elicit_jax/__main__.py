"""`python -m elicit_jax` is the `elicit` command."""

from .cli import main

main()
