"""Telling different units from different spellings of one."""

import collections
import re

import xarray as xr

PASCALS = {"Pa": 1, "hPa": 100, "kPa": 1000, "dbar": 1e4, "bar": 1e5, "atm": 101325}
SECONDS = {"week": 604800, "d": 86400, "h": 3600, "min": 60, "s": 1}
SECONDS |= {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_SPELLINGS = {
    "K": "k kelvin kelvins degk degreek degreesk degreekelvin degreeskelvin",
    "degC": "degc °c celsius degreec degreesc degreecelsius degreescelsius",
    "degF": "degf °f fahrenheit degreef degreesf degreefahrenheit degreesfahrenheit",
    "m": "meter meters metre metres",
    "mm": "millimeter millimeters millimetre millimetres",
    "km": "kilometer kilometers kilometre kilometres",
    "ns": "nanosecond nanoseconds",
    "us": "microsecond microseconds",
    "ms": "millisecond milliseconds",
    "s": "sec secs second seconds",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "d": "day days",
    "week": "week weeks",
    "month": "month months",
    "year": "year years",
    "rad": "radian radians",
    "Pa": "pa pascal pascals",
    "hPa": "hpa hectopascal hectopascals mb mbar millibar millibars",
    "kPa": "kpa kilopascal kilopascals",
    "dbar": "decibar decibars",
    "bar": "bars",
    "%": "percent",
    "1": "(0-1) fraction dimensionless",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
_FACTOR = re.compile(r"(/?)\s*([A-Za-z]+)\^?(-?\d+)?[\s.*]*")


class UnitsError(ValueError):
    """The forecast and the outcome state different units."""

    def __str__(self) -> str:
        return f"{self.args[0]} Convert one of them."


def check_units(forecast: xr.DataArray, outcome: xr.DataArray) -> None:
    """Raise if both state their `units`, and these differ."""
    first, second = (str(own.attrs.get("units", "")).strip() for own in (forecast, outcome))
    if first and second and _powers(first) != _powers(second):
        raise UnitsError(f"The forecast's units are {first!r} and the outcome's {second!r}.")


def is_rate(data: xr.DataArray) -> bool:
    """Whether its `units` are per unit of time."""
    return any(power < 0 and unit in SECONDS for unit, power in _powers(symbol(data)).items())


def symbol(data: xr.DataArray | xr.Variable) -> str:
    """Its `units` in their usual spelling, or nothing."""
    units = str(data.attrs.get("units", "")).strip()
    return _SYMBOLS.get(units.lower(), units)


def _powers(units: str) -> dict[str, int]:
    whole = _SYMBOLS.get(re.sub(r"[\s_]", "", units).lower()) if len(units) > 3 else None
    units = (whole or _SYMBOLS.get(units.lower(), units)).replace("**", "^")
    if _FACTOR.sub("", units):
        return {units: 1}  # numbers or brackets: only the same text is surely the same unit
    powers = collections.defaultdict(int)
    for slash, word, power in _FACTOR.findall(units):
        powers[_SYMBOLS.get(word.lower(), word)] += int(power or 1) * (-1 if slash else 1)
    return {symbol: power for symbol, power in powers.items() if power} or {"1": 1}
