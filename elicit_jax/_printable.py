"""Users' text where control characters would act, or not show."""


def printable(text: str) -> str:
    """With the control characters written out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
