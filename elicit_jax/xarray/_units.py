"""Telling different units from different spellings of one."""

import collections
import re

import xarray as xr

_SPELLINGS = {
    "K": "k kelvin kelvins degk degreek degreesk degreekelvin degreeskelvin",
    "degC": "degc °c celsius degreec degreesc degreecelsius degreescelsius",
    "degF": "degf °f fahrenheit degreef degreesf degreefahrenheit degreesfahrenheit",
    "m": "meter meters metre metres",
    "mm": "millimeter millimeters millimetre millimetres",
    "s": "sec second seconds",
    "h": "hr hour hours",
    "d": "day days",
    "Pa": "pa pascal pascals",
    "hPa": "hpa mb mbar millibar millibars",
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


def _powers(units: str) -> dict[str, int]:
    whole = _SYMBOLS.get(re.sub(r"[\s_]", "", units).lower()) if len(units) > 3 else None
    units = (whole or _SYMBOLS.get(units.lower(), units)).replace("**", "^")
    if _FACTOR.sub("", units):
        return {units: 1}  # numbers or brackets: only the same text is surely the same unit
    powers = collections.defaultdict(int)
    for slash, word, power in _FACTOR.findall(units):
        powers[_SYMBOLS.get(word.lower(), word)] += int(power or 1) * (-1 if slash else 1)
    return {symbol: power for symbol, power in powers.items() if power} or {"1": 1}
