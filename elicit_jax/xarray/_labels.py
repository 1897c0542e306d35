"""Finding labels among others, and showing them."""

from typing import Any

import numpy as np
import pandas as pd

# A grid stored once in float32 and once in float64 differs by this much of its largest label.
_ROUNDING = 2 * float(np.finfo(np.float32).eps)


def positions(wanted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where each wanted label stands among the labels, or -1."""
    index, flat = pd.Index(labels), wanted.ravel()
    if not index.is_unique:
        raise ValueError(f"the label {shown(labels[index.duplicated()][0])} is repeated")
    if not _are_rounded(wanted, labels):
        return index.get_indexer(pd.Index(flat)).reshape(wanted.shape)
    order = np.argsort(labels)[: index.notna().sum()]
    ordered = pd.Index(labels[order], np.float64)
    near = ordered.get_indexer(pd.Index(flat, np.float64), "nearest", tolerance=tolerance(labels))
    return np.append(order, -1)[near].reshape(wanted.shape)


def differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Entry by entry, for arrays that broadcast."""
    if _are_rounded(first, second):
        return ~np.isclose(first, second, rtol=0, atol=tolerance(second), equal_nan=True)
    first, second = (own.astype(str) if own.dtype.kind == "S" else own for own in (first, second))
    return np.asarray((first != second) & ~np.logical_and(pd.isna(first), pd.isna(second)))


def shown(label: Any) -> str:
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, unit="auto"))
    if isinstance(label, np.timedelta64):
        return f"{label / np.timedelta64(1, 'h'):.12g}h"
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def outline(labels: np.ndarray) -> str:
    """A few labels, to recognise the rest by."""
    flat = labels.ravel()
    few = [*map(shown, flat[:2]), "...", shown(flat[-1])] if flat.size > 6 else map(shown, flat)
    return ", ".join(few) or "nothing"


def _are_rounded(first: np.ndarray, second: np.ndarray) -> bool:
    kinds = {first.dtype.kind, second.dtype.kind}
    return "f" in kinds and kinds <= set("fiu")


def tolerance(labels: np.ndarray) -> float:
    """Never near the distance between two labels: they may be large numbers, such as seconds."""
    distinct = np.unique(labels[np.isfinite(labels)].astype(np.float64))
    rounding = _ROUNDING * np.abs(distinct).max(initial=0)
    return float(min(rounding, np.diff(distinct).min(initial=1) / 100))
