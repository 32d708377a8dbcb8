"""The geometry of the charts. Each is 100 high, and one wide for each period."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from alkstore_domain.monitoring.records import ATTEMPT_OUTCOMES, OutcomeCounts
from alkstore_domain.units import Micros, to_datetime


class Bar(NamedTuple):
    """One outcome's part of one period's column."""

    x: int
    y: float
    height: float
    outcome: str
    title: str


class ColumnChart(NamedTuple):
    width: int
    peak: int
    totals: OutcomeCounts
    bars: list[Bar]


class LineChart(NamedTuple):
    """`paths` has the SVG path of each line."""

    width: int
    peak: float
    paths: dict[str, str]


def column_chart(history: Mapping[Micros, OutcomeCounts]) -> ColumnChart:
    peak, bars = max(map(sum, history.values())), []
    for x, (start, counts) in enumerate(history.items()):
        y = 100.0
        for outcome, count in zip(ATTEMPT_OUTCOMES, counts, strict=True):
            if count:
                y -= (height := count * 100 / peak)
                title = f"{to_datetime(start):%H:%M} UTC: {count:,} {outcome}"
                bars.append(Bar(x, round(y, 2), round(height, 2), outcome, title))
    return ColumnChart(len(history), peak, OutcomeCounts(*map(sum, zip(*history.values(), strict=True))), bars)


def line_chart(**lines: Sequence[float | None]) -> LineChart:
    peak = max((value for line in lines.values() for value in line if value is not None), default=0)
    return LineChart(max(map(len, lines.values())), peak, {name: _path(line, peak) for name, line in lines.items()})


def _path(line: Sequence[float | None], peak: float) -> str:
    """A period with no value leaves a gap. `h0` makes a lone point visible."""
    steps = []
    for x, value in enumerate(line):
        if value is not None:
            point = f"{x + 0.5},{100 - 100 * value / (peak or 1):.1f}"
            steps.append(f"L{point}" if x and line[x - 1] is not None else f"M{point}h0")
    return "".join(steps)
