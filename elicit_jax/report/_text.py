"""Numbers and names as the page shows them."""

import math

_NAMES = {
    "wis": "WIS",
    "crps": "CRPS",
    "rps": "RPS",
    "brier_score": "Brier score",
}


def name_of(metric: str) -> str:
    if metric.startswith("coverage_"):
        return f"{metric.removeprefix('coverage_')}% coverage"
    return _NAMES.get(metric, metric.replace("_", " "))


def number(value: float | None) -> str:
    """Three digits, or all those before the point."""
    if value is None or math.isnan(value):
        return ""
    if math.isinf(value):
        return "∞"
    if 99.95 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value else "0"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
