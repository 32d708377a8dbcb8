"""`alkstore simulate`."""

import json
from enum import StrEnum
from typing import Annotated

import attrs
import typer

import alkstore
from alkstore.cli._output import JsonOption

_ROWS = 8
_EIGHTHS = " ▁▂▃▄▅▆▇█"


class Service(StrEnum):
    EXPONENTIAL = "exponential"
    CONSTANT = "constant"


def simulate(
    arrival_rate: Annotated[float, typer.Option(help="Jobs a second, on average.")],
    service_time: Annotated[float, typer.Option(help="Seconds that an attempt takes, on average.")],
    workers: Annotated[int, typer.Option(help="Jobs that can run at once, in all processes together.")],
    jobs: Annotated[int, typer.Option(help="How many jobs arrive.")] = 10_000,
    failure_rate: Annotated[float, typer.Option(help="The share of attempts that fail, from 0 to 1.")] = 0.0,
    outage: Annotated[float, typer.Option(help="Seconds during which every attempt fails.")] = 0,
    outage_at: Annotated[float, typer.Option(help="When the outage starts, in seconds.")] = 0,
    max_attempts: Annotated[int | None, typer.Option(help="The queue's max_attempts.")] = None,
    backoff_base: Annotated[float | None, typer.Option(help="The queue's backoff_base_s.")] = None,
    retry_delay: Annotated[
        list[float] | None, typer.Option(help="One of the queue's retry_delays, in seconds. Repeat it for each.")
    ] = None,
    order_keys: Annotated[int, typer.Option(help="How many order keys the jobs are spread over.")] = 0,
    fair_keys: Annotated[int, typer.Option(help="How many fair keys the jobs are spread over.")] = 0,
    flood: Annotated[int, typer.Option(help="Jobs that one more tenant enqueues at the start.")] = 0,
    debounce_keys: Annotated[int, typer.Option(help="How many debounce keys the jobs are spread over.")] = 0,
    delay: Annotated[float | None, typer.Option(help="Each enqueue's delay, in seconds.")] = None,
    max_delay: Annotated[float | None, typer.Option(help="Each debounced enqueue's max_delay, in seconds.")] = None,
    throttle: Annotated[float | None, typer.Option(help="The most claims a second.")] = None,
    service: Annotated[Service, typer.Option(help="How the attempts' times vary.")] = Service.EXPONENTIAL,
    seed: Annotated[int, typer.Option(help="The same seed gives the same run.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Try a load and a queue's options on a model, with no database."""
    result = alkstore.simulate(
        arrival_rate=arrival_rate,
        service_time_s=service_time,
        workers=workers,
        jobs=jobs,
        failure_rate=failure_rate,
        outage_s=outage,
        outage_at_s=outage_at,
        max_attempts=max_attempts,
        backoff_base_s=backoff_base,
        retry_delays=retry_delay or None,
        order_keys=order_keys,
        fair_keys=fair_keys,
        flood=flood,
        debounce_keys=debounce_keys,
        delay_s=delay,
        max_delay_s=max_delay,
        throttle_per_s=throttle,
        service=service.value,
        seed=seed,
    )
    typer.echo(json.dumps(attrs.asdict(result)) if as_json else "\n".join(_describe(result)))


def _describe(result: "alkstore.Simulation") -> list[str]:
    ends = f"{result.done:,} done, {result.dead:,} dead"
    if result.debounced:
        ends += f", {result.debounced:,} debounced"
    return [
        "Backlog (pending jobs)",
        *_plot(result),
        "",
        f"Jobs     {result.jobs:,} in {result.duration_s:,.1f} s: {ends}",
        f"Retries  {result.retries:,}",
        f"Wait     {_percentiles(result.wait_s)}",
        *([f"Flood    {_percentiles(result.flood_wait_s)}"] if result.flood_wait_s else []),
        f"Workers  {result.utilization:.0%} busy",
    ]


def _percentiles(wait: "alkstore.Waits") -> str:
    return f"p50 {wait.p50:.3f} s, p90 {wait.p90:.3f} s, p99 {wait.p99:.3f} s, max {wait.max:.3f} s"


def _plot(result: "alkstore.Simulation") -> list[str]:
    levels = [pending for _, pending in result.backlog]
    columns = list(map(max, levels[::2], levels[1::2]))
    top = max(1, result.peak_backlog)
    heights = [-(-pending * _ROWS * 8 // top) for pending in columns]
    margin = len(f"{top:,}")
    lines = []
    for row in reversed(range(_ROWS)):
        label = f"{top:,}" if row == _ROWS - 1 else ""
        bars = "".join(_EIGHTHS[min(8, max(0, height - row * 8))] for height in heights)
        lines.append(f"{label:>{margin}} │{bars}".rstrip())
    end = f"{result.duration_s:,.0f} s"
    return [*lines, f"{0:>{margin}} └{'─' * len(columns)}", f"{'':>{margin}}  0{end:>{len(columns) - 1}}"]
