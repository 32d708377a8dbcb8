"""The figures of every task, and of one."""

from collections.abc import Mapping
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from alkstore.dashboard._charts import ColumnChart, column_chart, line_chart
from alkstore.dashboard._rendering import render
from alkstore.dashboard._state import admin_of
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.monitoring.records import OutcomeCounts
from alkstore_domain.monitoring.task_stats import TaskStats
from alkstore_domain.units import MINUTE, Micros, to_datetime


class Period(NamedTuple):
    """A chart has a point for every `step` minutes."""

    label: str
    minutes: int
    step: int


_PERIODS = {period.label: period for period in (Period("1h", 60, 1), Period("6h", 360, 5), Period("24h", 1440, 20))}


def tasks(request: Request) -> Response:
    period, totals, series = _figures(request)
    charts = {task: _outcomes(points) for task, points in series.items()}
    rows = [(task, totals[task], chart) for task, chart in charts.items() if task in totals]
    return render(request, "tasks", tasks=rows, period=period, periods=_PERIODS.values())


def task(request: Request) -> Response:
    name = unwrap(validation.key("name", request.query_params.get("name", "")))
    period, totals, series = _figures(request)
    figures = None
    if name in totals and name in series:
        points = series[name].values()
        figures = {
            "stats": totals[name],
            "outcomes": _outcomes(series[name]),
            "wait": line_chart(p50=[each.wait_p50_s for each in points], p95=[each.wait_p95_s for each in points]),
            "run": line_chart(p50=[each.run_p50_s for each in points], p95=[each.run_p95_s for each in points]),
        }
    return render(request, "task", name=name, figures=figures, period=period, periods=_PERIODS.values())


def _figures(request: Request) -> tuple[Period, dict[str, TaskStats], dict[str, dict[Micros, TaskStats]]]:
    if (period := _PERIODS.get(request.query_params.get("period", "1h"))) is None:
        raise HTTPException(400, f"The period must be one of {', '.join(_PERIODS)}.")
    admin = admin_of(request)
    totals = admin.store.task_stats(to_datetime(admin.now() - (period.minutes - 1) * MINUTE))
    return period, totals, admin.task_series(period.minutes, period.step)


def _outcomes(points: Mapping[Micros, TaskStats]) -> ColumnChart:
    return column_chart({start: OutcomeCounts(each.done, each.retried, each.dead) for start, each in points.items()})
