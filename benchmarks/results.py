"""What a run finds, and its tables."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence

from .peers import BY_HAND
from .workload import CALLS


@dataclasses.dataclass(frozen=True)
class Row:
    work: str
    call: str
    shape: str = ""
    ms: float = 0.0
    first_call_ms: float = 0.0
    floor_ms: float | None = None
    peak_mb: float | None = None
    peer: str | None = None
    """The fastest one."""
    peer_peak_mb: float | None = None
    peers_ms: dict[str, float] = dataclasses.field(default_factory=dict)
    target: float | None = None
    limit_ms: float | None = None
    unusable: dict[str, str] = dataclasses.field(default_factory=dict)
    """Peers that raised, or gave NaN."""
    disagreeing: list[str] = dataclasses.field(default_factory=list)

    @property
    def ratio(self) -> float | None:
        return self.peers_ms[self.peer] / self.ms if self.peer else None

    @property
    def is_beside_library(self) -> bool:
        return self.peer is not None and not self.peer.startswith(BY_HAND)

    @property
    def missed(self) -> bool:
        too_slow = self.limit_ms is not None and self.ms > self.limit_ms
        return too_slow or bool(self.target and self.ratio and self.ratio < self.target)


def number(value: float | None, unit: str = "") -> str:
    """Two digits at least, and never an exponent."""
    if value is None:
        return ""
    return f"{value:,.0f}{unit}" if value >= 9.95 else f"{float(f'{value:.2g}'):g}{unit}"


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table(titles: Sequence[str], texts: int, lines: Iterable[str]) -> str:
    """The first `texts` columns are aligned left."""
    rule = "|" + "---|" * texts + "--:|" * (len(titles) - texts)
    return "\n".join([line(titles), rule, *lines])


_DETAIL = ["Work", "Shape", "Call", "Fastest peer", "ms", "Peer, ms", "Ratio", "Target"]
_DETAIL += ["Floor / time", "Peak, MB", "Peer's, MB", "First call, s"]


def detail(row: Row) -> str:
    goals = [number(row.target, "x"), number(row.limit_ms and row.limit_ms / 1e3, " s")]
    cells = [row.work, row.shape, row.call, row.peer or "", number(row.ms)]
    cells += [number(row.peers_ms.get(row.peer or "")), number(row.ratio, "x")]
    cells += [" ".join(filter(None, [*goals, "missed" * row.missed]))]
    cells += [f"{row.floor_ms / row.ms:.0%}" if row.floor_ms else ""]
    cells += [number(row.peak_mb), number(row.peer_peak_mb), number(row.first_call_ms / 1e3)]
    return line(cells)


def details(rows: Iterable[Row]) -> str:
    return _table(_DETAIL, 4, map(detail, rows))


def summary(rows: Sequence[Row]) -> str:
    """For each call, the ratios to libraries and to formulas written by hand."""

    def cells(call: str) -> list[str]:
        own = [row for row in rows if row.call == call and row.peer]
        libraries = [row.ratio for row in own if row.is_beside_library]
        by_hand = [row.ratio for row in own if not row.is_beside_library]
        aimed = [row for row in own if row.target]
        return [
            call,
            *(number(statistics.geometric_mean(r), "x") if r else "" for r in (libraries, by_hand)),
            f"{sum(ratio < 0.9 for ratio in libraries + by_hand)} of {len(own)}",
            f"{sum(not row.missed for row in aimed)} of {len(aimed)}" if aimed else "",
        ]

    titles = ["Call", "Beside libraries", "Beside hand-written JAX", "Rows below 0.9x"]
    titles += ["Targets met"]
    calls = [call for call in CALLS if any(row.call == call for row in rows)]
    return _table(titles, 1, (line(cells(call)) for call in calls))


def overview(rows: Sequence[Row]) -> str:
    """One line for each workload, with its ratio in each call. A missed target is bold."""
    by_work: dict[str, dict[str, Row]] = {}
    for row in rows:
        by_work.setdefault(row.work, {})[row.call] = row
    calls = [call for call in CALLS if any(row.call == call for row in rows)]

    def cell(row: Row | None) -> str:
        text = "" if row is None else number(row.ratio, "x") or number(row.ms, " ms")
        return f"**{text}**" if row and row.missed else text

    def cells(own: dict[str, Row]) -> list[str]:
        first = next(iter(own.values()))
        share = f"{first.floor_ms / first.ms:.0%}" if first.floor_ms else ""
        slowest = max(row.first_call_ms for row in own.values()) / 1e3
        facts = [number(first.ms), share, number(first.peak_mb), number(slowest)]
        names = [first.work, first.shape, (first.peer or "").partition(" (")[0]]
        return [*names, *facts, *(cell(own.get(call)) for call in calls)]

    titles = ["Work", "Shape", "Fastest peer", "ms", "Floor / time", "Peak, MB", "First call, s"]
    return _table([*titles, *calls], 3, (line(cells(own)) for own in by_work.values()))


def job_table(rows: Sequence[Row]) -> str:
    def cells(row: Row) -> list[str]:
        goal = number(row.target, "x") or number(row.limit_ms and row.limit_ms / 1e3, " s")
        times = [number(row.ms), number(row.ratio, "x"), f"**{goal}**" if row.missed else goal]
        costs = [number(row.peak_mb), number(row.first_call_ms / 1e3)]
        return [row.work, row.peer or "", *times, *costs]

    titles = ["Work", "Fastest peer", "ms", "Ratio", "Target", "Peak, MB", "First call, s"]
    return _table(titles, 2, (line(cells(row)) for row in rows))


def page(rows: Sequence[Row], heading: str, every_call: bool) -> str:
    calls, jobs = ([r for r in rows if (r.call in CALLS) == own] for own in (True, False))
    failures = dict.fromkeys(
        f"- {row.work}: {peer}, {why}" for row in rows for peer, why in row.unusable.items()
    )
    sections = {
        "Geometric means of the ratios": calls and summary(calls),
        "Workloads": calls and overview(calls),
        "Jobs": jobs and job_table(jobs),
        "Every call": every_call and calls and details(calls),
        "Peers left out of some calls": "\n".join(failures),
    }
    parts = [f"## {title}\n\n{text}\n" for title, text in sections.items() if text]
    return "\n".join([f"{heading}\n", *parts])
