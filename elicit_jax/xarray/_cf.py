"""What attributes say under the CF conventions, as cf-xarray reads them."""

import functools
import warnings
from collections.abc import Hashable, Mapping

import cf_xarray  # noqa: F401 (it adds the accessor `.cf`)
import xarray as xr

Variables = Mapping[Hashable, xr.Variable]

_LINKS = ("bounds", "cell_measures", "ancillary_variables", "grid_mapping", "mesh")


def cf_keys(coordinate: xr.Variable) -> frozenset[str]:
    """What the coordinate is: any of latitude, longitude, vertical, time, X, Y, Z and T."""
    texts = ((key, own) for key, own in coordinate.attrs.items() if isinstance(own, str))
    # CF allows any letter case in `positive`, and cf-xarray only the lower.
    return _keys(tuple((key, own.lower() if key == "positive" else own) for key, own in texts))


def helpers(dataset: xr.Dataset, *kinds: str) -> set[Hashable]:
    """The variables that describe others: bounds, cell measures, ancillaries and projections.

    `kinds` are the attributes to follow; all by default. Two that name each other are both data.
    """
    links = _links(dataset.variables)
    linked = {name: _linked(links, name) for name, own in links.variables.items() if own.attrs}
    named = {name: {n for kind in kinds or own for n in own[kind]} for name, own in linked.items()}
    return {other for name in named for other in named[name] if name not in named.get(other, ())}


def bounds_of(dataset: xr.Dataset, coordinate: Hashable) -> xr.Variable | None:
    if "bounds" not in (own := dataset.variables[coordinate]).attrs | own.encoding:
        return None
    names = _linked(_links(dataset.variables), coordinate)["bounds"]
    return dataset.variables[names[0]] if names else None


def area_measure(data: xr.Variable, beside: Variables) -> Hashable | None:
    """The cell areas that the data names, or else the only ones on its dimensions."""
    found = []
    if "cell_measures" in data.attrs | data.encoding:
        links = _links({**beside, "the data": data})
        if measures := _linked(links, "the data")["cell_measures"]:
            found = links[["the data", *measures]].cf.cell_measures.get("area", [])
    found = [
        name for name in found or cell_areas(beside) if set(beside[name].dims) <= set(data.dims)
    ]
    return found[0] if len(found) == 1 else None


def cell_areas(variables: Variables) -> list[Hashable]:
    return [n for n, own in variables.items() if str(own.attrs.get("standard_name")) == "cell_area"]


@functools.lru_cache(maxsize=256)  # one score asks many times, and each answer takes a millisecond
def _keys(attributes: tuple[tuple[str, str], ...]) -> frozenset[str]:
    alone = xr.Dataset(coords={"coordinate": ((), 0, dict(attributes))})
    return frozenset({*alone.cf.coordinates, *alone.cf.axes})


def _links(given: Variables) -> xr.Dataset:
    """Only the attributes that name other variables. cf-xarray fails on any that is not text."""
    variables = {}
    for name, own in given.items():
        stated = {"bounds": own.attrs.get("climatology")} | own.encoding | own.attrs
        links = {key: stated[key] for key in _LINKS if isinstance(stated.get(key), str)}
        if links.get("mesh") not in given:
            links.pop("mesh", None)
        variables[name] = ((), 0, own.attrs if "topology_dimension" in own.attrs else links)
    return xr.Dataset(variables)


def _linked(links: xr.Dataset, name: Hashable) -> dict[str, list[Hashable]]:
    # Files often name variables that they lack: CMIP keeps its cell areas in other files.
    with warnings.catch_warnings(action="ignore"):
        found = links.cf.get_associated_variable_names(name, error=False)
    return {kind: [own for own in names if own in links] for kind, names in found.items()}
