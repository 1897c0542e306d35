"""From `FILE.py:NAME` to the audit of that loss, or the verdict on that statistic."""

import enum
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import typer

from ..entropies import Audit, Entropy, LossError, audit
from ..entropies.auditing import read_loss
from ..properties import Property, StatisticError, Verdict, elicit
from ..properties.derived import make_statistic
from ._arguments import acts_as_loss
from ._output import printable

# Positive, for logarithms and ratios, and uneven, so that no symmetry hides a fault.
_DEFAULT_SUPPORT = (0.5, 1, 1.5, 2, 3, 4, 5, 6.5, 8)
_LIKELY_COUNTS = (5, *range(6, 101), 4, 3, 2)
_LIKELY_LOSS_COUNTS = (3, 2, *range(4, 101))


class CheckError(ValueError):
    """What was named cannot be checked."""


class Kind(enum.StrEnum):
    LOSS = "loss"
    STATISTIC = "statistic"


def check_target(
    target: str, support: str | None, outcomes: int | None, kind: Kind | None
) -> Verdict | Audit:
    file, _, name = target.rpartition(":")
    if not (file and name):
        raise CheckError(f"Name the loss or statistic as FILE.py:NAME, got {target!r}.")
    if support is not None and outcomes is not None:
        raise CheckError("Give --support for `NAME(p, x)` or --outcomes for `NAME(p)`, not both.")
    points = None if support is None else _numbers(support)
    with jax.enable_x64(True):  # so that the file's own constants keep all their digits
        function = _instance(_load(Path(file), name), target)
        guessed = support is None and outcomes is None
        try:
            if (kind or _kind_of(function, points, outcomes, target)) == Kind.STATISTIC:
                return _verdict(function, points, outcomes)
            if points is not None:
                raise CheckError(f"{target}: a loss or an entropy takes --outcomes, not --support.")
            return audit(function, (_loss_count(function) or 3) if outcomes is None else outcomes)
        except (StatisticError, LossError) as error:
            hint = " The outcomes were a default; see --support and --outcomes." if guessed else ""
            if kind is None and isinstance(error, StatisticError) and _takes_points(function):
                hint += " It was read as a statistic; for a loss, give `--as loss`."
            raise CheckError(f"{target}: {error}{hint}") from error


def _verdict(function: Callable[..., Any], points: Any, outcomes: int | None) -> Verdict:
    if points is not None:
        return elicit(function, support=points)
    if outcomes is None and _takes_points(function):
        return elicit(function, support=_DEFAULT_SUPPORT)
    return elicit(function, n_outcomes=_fitting_count(function) if outcomes is None else outcomes)


def _kind_of(function: Callable[..., Any], points: Any, outcomes: int | None, target: str) -> Kind:
    if isinstance(function, Entropy):
        return Kind.LOSS
    if points is not None or isinstance(function, Property) or not _takes_points(function):
        return Kind.STATISTIC
    fits = outcomes is not None and _reads_as_loss(function, outcomes)
    if (n := outcomes if fits else _loss_count(function)) is None:
        return Kind.STATISTIC
    if (is_loss := acts_as_loss(function, n)) is None:
        raise CheckError(
            f"{target} could be a loss `(probs, index)` or a statistic `(p, x)`. "
            "Say which with `--as loss` or `--as statistic`."
        )
    if not is_loss:
        note = "was read as a statistic `(p, x)`. A loss takes `(probs, index)` and `--as loss`."
        typer.echo(f"{printable(target)} {note}", err=True)
    return Kind.LOSS if is_loss else Kind.STATISTIC


def _instance(found: Any, target: str) -> Any:
    if not (isinstance(found, type) and issubclass(found, Entropy)):
        return found
    try:
        return found()  # pyright: ignore[reportAbstractUsage]
    except Exception as error:
        raise CheckError(
            f"{target}: the class cannot be built without arguments ({error}). Name an instance."
        ) from error


def _load(file: Path, name: str) -> Callable[..., Any]:
    try:
        file.open("rb").close()  # `is_file` would hide a cause such as a lack of permission
    except FileNotFoundError, IsADirectoryError:
        raise CheckError(f"{file}: there is no such file.") from None
    sys.path.insert(0, str(file.parent))  # as when Python runs the file
    try:
        names = runpy.run_path(str(file))
    except Exception as error:
        own = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
        ]
        line = own[-1] if own else getattr(error, "lineno", None)
        place = f"{file}, line {line}" if line else file
        raise CheckError(f"{place}: {type(error).__name__}: {error}") from error
    if not callable(function := names.get(name)):
        raise CheckError(f"{file}: it defines no function `{name}`.")
    return function


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise CheckError(f"--support takes numbers such as 0,1,2.5, got {text!r}.") from None


def _takes_points(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind("p")
    except TypeError:
        return True
    return False


def _fitting_count(function: Callable[..., Any]) -> int:
    """A statistic that closes over its outcomes takes one length only."""

    def fits(n: int) -> bool:
        try:
            make_statistic(function, n, None)
        except StatisticError:
            return False
        return True

    return next(filter(fits, _LIKELY_COUNTS), _LIKELY_COUNTS[0])


def _loss_count(function: Callable[..., Any]) -> int | None:
    """Likewise for a loss. `None` if no length makes it one."""
    return next((n for n in _LIKELY_LOSS_COUNTS if _reads_as_loss(function, n)), None)


def _reads_as_loss(function: Callable[..., Any], n: int) -> bool:
    try:
        read_loss(function, n)
    except LossError:
        return False
    return True
