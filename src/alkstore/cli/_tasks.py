"""`alkstore tasks`."""

from typing import Annotated

import attrs
import typer

from alkstore.cli._output import JsonOption, counted, print_json, print_table
from alkstore.cli._store_options import Connect, connecting
from alkstore_domain.monitoring.records import COUNTS_RETENTION
from alkstore_domain.monitoring.task_stats import DEFAULT_PERIOD
from alkstore_domain.units import MINUTE, to_datetime

_HEADINGS = ("TASK", "DONE", "RETRIED", "DEAD", "WAIT P50", "WAIT P95", "RUN P50", "RUN P95")


@connecting()
def tasks(
    connect: Connect,
    minutes: Annotated[
        int, typer.Option(min=1, max=COUNTS_RETENTION // MINUTE, help="How far back to look.")
    ] = DEFAULT_PERIOD // MINUTE,
    as_json: JsonOption = False,
) -> None:
    """How each task's attempts ended, and how long they waited and ran."""
    admin = connect()
    stats = admin.store.task_stats(to_datetime(admin.now() - minutes * MINUTE))
    if as_json:
        return print_json([{"task": task, **attrs.asdict(each)} for task, each in stats.items()])
    rows = [
        (task, s.done, s.retried, s.dead, *map(_duration, (s.wait_p50_s, s.wait_p95_s, s.run_p50_s, s.run_p95_s)))
        for task, s in stats.items()
    ]
    return print_table(_HEADINGS, rows, f"No worker has reported an attempt in the last {counted(minutes, 'minute')}.")


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    number, unit = (seconds * 1000, "ms") if seconds < 1 else (seconds, "s")
    return f"{number:,.{1 if number < 10 else 0}f} {unit}"
