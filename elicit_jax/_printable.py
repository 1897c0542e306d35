"""Users' text where control characters would act, or not show."""

import unicodedata

_REORDERING = ("LRO", "RLO", "LRE", "RLE", "PDF", "LRI", "RLI", "FSI", "PDI")


def printable(text: str) -> str:
    """With every character that a terminal would not show written out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def without_controls(text: object) -> str:
    """With control characters written out, and those that would reorder the text around them.

    Unlike `printable`, it keeps the spaces and joiners that belong to a name.
    """
    if (text := str(text)).isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def _is_control(character: str) -> bool:
    reorders = unicodedata.bidirectional(character) in _REORDERING
    return reorders or unicodedata.category(character) in ("Cc", "Cs")
