"""What a hub asks for, from `hub-config/tasks.json`."""

import graphlib
import itertools
import json
import math
import os
from pathlib import Path
from typing import Any

from .._columns import column_key
from .._errors import InputError, unreadable
from .._labels import Vocabulary, loosely
from .._tasks import FORECAST_DATE_IDS, TARGET_IDS, Categories, Ceiling, Joint, Tasks

Json = dict[str, Any]

_ORDERED_TARGET_TYPES = ("ordinal", "date", "discrete", "continuous")


def read_settings(hub: Path, name: str) -> Json:
    """An optional file of the configuration."""
    path = hub / "hub-config" / name
    return _read_json(path) if os.path.lexists(path) else {}


def _read_json(path: Path) -> Json:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, RecursionError) as error:
        cause = f"not valid JSON: {getattr(error, 'msg', error)}."
        raise InputError(path, cause, getattr(error, "lineno", None)) from error
    if not isinstance(content, dict):
        raise InputError(path, "the file must hold a JSON object.")
    return content


def read_tasks(path: Path) -> tuple[Tasks, list[list[str]]]:
    """The tasks, and the task ids of each round."""
    config = _read_json(path)
    try:
        rounds = config["rounds"]
        tasks = _parse(rounds)
        by_round = [[n for task in one["model_tasks"] for n in task["task_ids"]] for one in rounds]
    except KeyError as error:
        raise InputError(path, f"the key {error} of the hubverse schema is missing.") from error
    except (TypeError, AttributeError) as error:
        raise InputError(path, f"it does not follow the hubverse schema ({error}).") from error
    except graphlib.CycleError as error:
        raise InputError(path, "it lists the same cdf thresholds in two orders.") from error
    if not tasks.ids:
        raise InputError(path, "it lists no task ids.")
    return tasks, by_round


def _parse(rounds: list[Json]) -> Tasks:
    model_tasks = [task for one in rounds for task in one["model_tasks"]]
    values: dict[str, list[Any]] = {}
    for task in model_tasks:
        for name, allowed in task["task_ids"].items():
            values.setdefault(name, []).extend(_listed(allowed))
    vocabularies = {
        name: Vocabulary(
            map(str, listed),
            may_be_blank=not all(_listed(task["task_ids"].get(name, {})) for task in model_tasks),
            is_integer=set(map(type, listed)) == {int},
        )
        for name, listed in values.items()
    }
    keys = {name for task in model_tasks for target, _ in _targets(task) for name in target}
    target_ids = [name for name in values if name in keys or column_key(name) in TARGET_IDS]
    round_id = next((name for name in map(_round_id, rounds) if name in values), None)
    joints = (_joint(task, target_ids, one) for one in rounds for task in one["model_tasks"])
    return Tasks(
        vocabularies,
        target_ids,
        round_id,
        categories=[one for task in model_tasks for one in _categories(task)],
        thresholds=_named_thresholds(model_tasks),
        joints=list(filter(None, joints)),
        ceilings=_ceilings(model_tasks),
        time_units=[
            str(target.get("time_unit")) for task in model_tasks for _, target in _targets(task)
        ],
    )


def _round_id(one_round: Json) -> str | None:
    """The task id that tells the rounds apart, unless they have names."""
    return one_round.get("round_id") if one_round.get("round_id_from_variable") else None


def _targets(task: Json) -> list[tuple[dict[str, str], Json]]:
    """The keys and the metadata of each target."""
    return [
        ({k: str(v) for k, v in (target.get("target_keys") or {}).items()}, target)
        for target in task.get("target_metadata") or [{}]
    ]


def _categories(task: Json) -> list[Categories]:
    if not (pmf := task["output_type"].get("pmf")):
        return []
    allowed = pmf["output_type_id"]
    # Two lists, one required and one optional, do not say how they interleave.
    has_order = not (allowed.get("required") and allowed.get("optional"))
    names = tuple(map(str, _listed(allowed)))
    return [
        Categories(keys, names, has_order and target.get("target_type") in _ORDERED_TARGET_TYPES)
        for keys, target in _targets(task)
    ]


def _named_thresholds(model_tasks: list[Json]) -> dict[str, float]:
    """One order that agrees with every list, each of which runs from low to high."""
    order = graphlib.TopologicalSorter[str]()
    for task in model_tasks:
        allowed = (task["output_type"].get("cdf") or {}).get("output_type_id") or {}
        names = [n for n in _listed(allowed) if isinstance(n, str) and isinstance(loosely(n), str)]
        for name in names:
            order.add(name)
        for lower, higher in itertools.pairwise(names):
            order.add(higher, lower)
    return {name: float(place) for place, name in enumerate(order.static_order())}


def _joint(task: Json, target_ids: list[str], one_round: Json) -> Joint | None:
    sample = task["output_type"].get("sample") or {}
    constant = (sample.get("output_type_id_params") or {}).get("compound_taskid_set")
    if constant is None:
        return None
    values = {name: list(map(str, _listed(allowed))) for name, allowed in task["task_ids"].items()}
    # Each round is submitted alone, so hubs often leave its id out of the set.
    if round_id := _round_id(one_round):
        of_round = [round_id]
    else:
        of_round = [n for n in values if len(values[n]) == 1 or column_key(n) in FORECAST_DATE_IDS]
    # A draw may span several targets, but their units differ, so each gets a vector of its own.
    fixed = [*target_ids, *of_round]
    across = [name for name in values if name not in (*constant, *fixed)]
    return Joint({name: values[name] for name in fixed if values.get(name)}, across)


def _ceilings(model_tasks: list[Json]) -> list[Ceiling]:
    """A stated minimum is not checked, since a corrected count may be negative."""
    found = {}
    for task in model_tasks:
        for own_keys, target in _targets(task):
            is_share = str(target.get("target_units")).lower() == "proportion"
            keys = tuple(own_keys.items())
            for kind, rules in task["output_type"].items():
                stated = ((rules or {}).get("value") or {}).get("maximum")
                most = stated if isinstance(stated, int | float) else 1 if is_share else math.inf
                found[keys, kind] = max(most, found.get((keys, kind), most))
    return [Ceiling(dict(keys), kind, float(most)) for (keys, kind), most in found.items()]


def _listed(allowed: Json) -> list[Any]:
    both = [*(allowed.get("required") or []), *(allowed.get("optional") or [])]
    return [value for value in both if value is not None]
