"""Dates as people and spreadsheets write them, to ISO dates."""

import contextlib
import datetime
import functools
import re
from collections.abc import Collection

from ._errors import BadCell

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TIME = re.compile(
    r"[T ](\d?\d):(\d\d)(?::(\d\d)(?:\.0+)?)? ?([AP]M)?(?:Z| UTC|\+00:?00)?$", re.IGNORECASE
)
_FORMATS = [
    "%Y%m%d",
    *(f"%{y}{s}%m{s}%d" for s in "-/." for y in "Yy"),
    *(f"%{a}{s}%{b}{s}%{y}" for a, b in ("md", "dm") for s in "-/." for y in "Yy"),
    *(f"%d{s}%{month}{s}%{y}" for month in "bB" for s in "- " for y in "Yy"),
    *(f"%{month} %d{comma} %Y" for month in "bB" for comma in (",", "")),
    "%A, %B %d, %Y",
]


def readings(texts: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The ISO dates that the texts stand for, under each format that fits them all.

    ISO dates may stand beside those of one other format. A time other than midnight is kept.
    """
    parts = list(map(_day_and_clock, texts))
    days = list(dict.fromkeys(day for day, _ in parts))

    @functools.cache  # ISO dates fit every format
    def spelled(dates: tuple[str, ...]) -> tuple[str, ...]:
        iso = dict(zip(days, dates, strict=True))
        return tuple(iso[day] + clock for day, clock in parts)

    found = {}
    for form in _FORMATS:
        with contextlib.suppress(ValueError):
            found[form] = spelled(tuple(_day(day, form) for day in days))
    return found


def as_iso(
    texts: list[str], *, listed: Collection[str] = (), forms: Collection[str] = ()
) -> dict[str, str]:
    """Each text's date. Where several formats fit, the `listed` dates or known `forms` decide."""
    found = readings(texts)
    fitting = {dates for form, dates in found.items() if form in forms} or set(found.values())
    if len(fitting) > 1:
        fitting = {dates for dates in fitting if all(d in listed for d in dates)} or fitting
    if len(fitting) == 1:
        return dict(zip(texts, fitting.pop(), strict=True))
    if fitting:
        trios = zip(texts, *sorted(fitting)[:2], strict=True)
        text, one, other = next(trio for trio in trios if trio[1] != trio[2])
        raise BadCell(text, f"which could be {one} or {other}. Write dates as YYYY-MM-DD")
    left = set(_FORMATS)
    text = next(text for text in texts if not (left := left & set(readings([text]))))
    cause = "not a date in the same form as those above" if readings([text]) else "not a date"
    raise BadCell(text, f"{cause}. Write dates as YYYY-MM-DD")


def _day_and_clock(text: str) -> tuple[str, str]:
    """An impossible time stays with the day, which is then no date."""
    if not (time := _TIME.search(text)):
        return text, ""
    hour, minute, second, half = time.groups()
    hour = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    try:
        clock = datetime.time(hour, int(minute), int(second or 0))
    except ValueError:
        return text, ""
    return text[: time.start()], "" if clock == datetime.time() else f" {clock}"


@functools.lru_cache(maxsize=1 << 16)
def _day(text: str, form: str) -> str:
    if ISO_DATE.fullmatch(text):
        return datetime.date.fromisoformat(text).isoformat()
    # `strptime` would read 2025111 and the spreadsheet's day number 245678 as dates.
    if text.isdigit() and len(text) != 8:
        raise ValueError(text)
    return datetime.datetime.strptime(text, form).date().isoformat()
