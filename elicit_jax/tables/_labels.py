"""Task ids and categories, brought back to one spelling after a person or program changed it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import polars as pl

from ._columns import distinct, recode
from ._dates import ISO_DATE, as_iso, readings
from ._errors import BadCell

MISSING_SPELLINGS = ["na", "n/a", "#n/a", "nan", "null", "none"]
_EVENTS = {0: 0, "false": 0, "no": 0, "f": 0, "n": 0, 1: 1, "true": 1, "yes": 1, "t": 1, "y": 1}
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]\d+)?")
_WHOLE_NUMBER = re.compile(r"^0*(0|[1-9]\d*)(\.0)?$")


class Vocabulary:
    """The values that a hub lists for one column, or that a table holds in it."""

    def __init__(
        self, values: Iterable[str], *, may_be_blank: bool = False, is_integer: bool = False
    ) -> None:
        self.is_integer = is_integer
        self._may_be_blank = may_be_blank
        self._listed = set(values)
        self._dates = {value for value in self._listed if ISO_DATE.match(value)}
        self._by_loose_key: dict[str | float, str] | None = None

    def lacks(self, column: str) -> pl.Expr:
        """Where the column holds a value that is not listed."""
        listed = pl.col(column).cast(pl.String).is_in(list(self._listed))
        return ~listed.fill_null(self._may_be_blank)

    def find(self, text: str) -> str | None:
        """The listed value that the text spells."""
        if text in self._listed:
            return text
        if self._by_loose_key is None:
            keys = {value: loosely(value) for value in self._listed}
            uses = Counter(keys.values())
            self._by_loose_key = {key: value for value, key in keys.items() if uses[key] == 1}
        return self._by_loose_key.get(loosely(text))

    def respell(self, texts: list[str]) -> dict[str, str | None]:
        """Changes to listed values, ISO dates, and `None` for missing. Other texts stay."""
        spelling: dict[str, str | None] = {}
        dates = []
        for text in texts:
            if text in self._listed:
                continue
            if (found := self.find(text)) is not None or is_missing(text):
                spelling[text] = found
            elif self.is_integer:
                if (whole := as_integer(text)) is None:
                    raise BadCell(text, "not a whole number")
                spelling[text] = whole
            elif self._dates and (len(self._dates) == len(self._listed) or readings([text])):
                dates.append(text)
        return {**spelling, **as_iso(dates, listed=self._dates)} if dates else spelling


def in_one_spelling(rows: pl.DataFrame, name: str) -> pl.Series:
    """A column in which `US` and `us`, or `01` and `1`, have their commonest spelling.

    Spellings stay apart if they are all that tells two of the rows apart, as case-sensitive codes
    would be.
    """
    # Not `loosely`: only a hub's list could say that the versions 1.1 and 1.10 are one.
    keys = {text: _WHOLE_NUMBER.sub(r"\1", _folded(text)) for text in distinct(rows[name])}
    if len(set(keys.values())) == len(keys):
        return rows[name]
    uses = dict(rows[name].value_counts(name="__uses").rows())
    first: dict[str, str] = {}
    texts = sorted(keys, key=lambda text: (-uses[text], text))
    usual = {text: first.setdefault(keys[text], text) for text in texts}
    different = rows.unique()
    merged = different.with_columns(recode(different[name], usual))
    apart = set(distinct(merged.filter(merged.is_duplicated())[name]))
    return recode(rows[name], {text: text if one in apart else one for text, one in usual.items()})


def is_missing(text: str) -> bool:
    return text.lower() in MISSING_SPELLINGS


def as_event(text: str) -> int | None:
    """1 if the text says that an event happened, and 0 if it says that it did not."""
    return _EVENTS.get(loosely(text))


def as_integer(text: str) -> str | None:
    number = loosely(text)
    is_whole = isinstance(number, float) and number.is_integer() and abs(number) < 2**53
    return str(int(number)) if is_whole else None


def loosely(text: str) -> str | float:
    """A key under which `1`, `01` and `1.0` agree, and so do `US` and `us`."""
    number = text.replace("\u2212", "-").replace(",", ".")
    # A float would merge long identifiers.
    if _NUMBER.fullmatch(number) and not (number.isdigit() and len(number) > 15):
        return float(number)
    return _folded(text)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())
