"""`where` and `exclude`: which forecasts take part."""

from typing import NamedTuple

import polars as pl

from ._columns import MODEL, TYPE, distinct
from ._errors import BadCell, InputError, some_of
from ._labels import Vocabulary
from ._options import Options
from ._tasks import find_column
from .layouts import Source
from .scorers import OUTPUT_TYPES


class _Condition(NamedTuple):
    option: str
    column: str
    text: str
    value: str | None


class Selection:
    """Values of one column are alternatives, and every column must agree."""

    def __init__(self, source: Source, options: Options) -> None:
        vocabularies = {
            MODEL: Vocabulary(source.models),
            TYPE: Vocabulary(OUTPUT_TYPES),
            **source.tasks.vocabularies,
        }
        self._conditions = []
        for option, pairs in [("--where", options.where), ("--exclude", options.exclude)]:
            for name, text in pairs:
                column = find_column(name, list(vocabularies), option)
                try:
                    value = vocabularies[column].respell([text]).get(text, text) if text else None
                except BadCell as bad:
                    raise InputError(option, f"`{column}` is {text!r}, {bad.cause}.") from None
                self._conditions.append(_Condition(option, column, text, value))
        self._seen: dict[str, set[str | None]] = {c.column: set() for c in self._conditions}
        self._seen[MODEL] = set(source.models)
        self._reject_unmatched([MODEL])
        everyone = pl.DataFrame([pl.Series(MODEL, source.models, pl.Categorical)])
        self.models: list[str] = everyone.filter(self._keeps([MODEL]))[MODEL].to_list()
        self._models_left_out = len(source.models) - len(self.models)
        self._left_out = 0
        self._source = source

    def apply(self, forecasts: pl.DataFrame) -> pl.DataFrame:
        for column, seen in self._seen.items():
            seen.update(distinct(forecasts[column]), [None] * forecasts[column].has_nulls())
        is_kept = self._keeps(list(self._seen))
        kept = forecasts.filter(is_kept)
        self._left_out += forecasts.height - kept.height
        if kept.height < forecasts.height:
            tasks, truth = self._source.tasks, self._source.truth
            rest = forecasts.filter(~is_kept).select(tasks.ids).unique()
            for outcomes in truth.outcomes.values():
                answered = rest.join(outcomes, on=truth.ids, how="semi", nulls_equal=True)
                self._source.left_out.append(tasks.plain(answered))
        return kept

    def finish(self) -> list[str]:
        """Raise for a value that matched nothing, or say what was left out."""
        self._reject_unmatched(list(self._seen))
        counts = {"models": self._models_left_out, "forecasts": self._left_out}
        notes = [f"Left out on request, {what}: {n:,}." for what, n in counts.items() if n]
        # A published report must say which forecasts its ranking is about.
        asked = " ".join(f"{c.option} {c.column}={c.text}" for c in self._conditions)
        return [f"Chosen by {asked}.", *notes] if asked else notes

    def _keeps(self, columns: list[str]) -> pl.Expr:
        keeps = pl.lit(True)
        for column in columns:
            for option in ("--where", "--exclude"):
                own = (c for c in self._conditions if (c.option, c.column) == (option, column))
                if matches := [pl.col(column).eq_missing(c.value) for c in own]:
                    keeps &= pl.any_horizontal(matches) == (option == "--where")
        return keeps

    def _reject_unmatched(self, columns: list[str]) -> None:
        for option, column, text, value in self._conditions:
            if column in columns and value not in self._seen[column]:
                known = some_of(sorted(filter(None, self._seen[column])))
                raise InputError(option, f"no forecast has {column}={text}. There are: {known}.")
