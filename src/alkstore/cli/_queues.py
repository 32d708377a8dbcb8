"""`alkstore stats` and `alkstore queues`."""

import sys
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated

import attrs
import typer
from rich.console import Group
from rich.live import Live
from rich.padding import Padding

from alkstore._views import age, control_text
from alkstore.cli._output import JsonOption, MoreThan, counted, print_json, print_table, say, table
from alkstore.cli._store_options import Connect, connecting
from alkstore_app.admin import Admin
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.job import QueueStats
from alkstore_domain.monitoring.counting import MOST_DONE_SHOWN, known_done

group = typer.Typer(help="Pause, resume and throttle queues.", no_args_is_help=True, rich_markup_mode=None)

_HEADINGS = ("QUEUE", "READY", "SCHEDULED", "WAITING", "PROCESSING", "DONE", "DEAD", "OLDEST READY", "LIMITS")


@connecting()
def stats(
    connect: Connect,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on until Ctrl-C.")] = False,
    interval: Annotated[float, typer.Option(min=0.1, max=86_400, help="Seconds between updates.")] = 2,
    as_json: JsonOption = False,
    exact: Annotated[
        bool | None,
        typer.Option(
            "--exact/--no-exact",
            help=f"Count a queue's done jobs past {MOST_DONE_SHOWN:,}. It is the default with --json.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """How many jobs each queue holds, its halted order keys, and its fair keys with the largest backlogs."""
    admin = connect()
    exact = as_json if exact is None else exact
    if watch and not as_json and sys.stdout.isatty():
        with Live(auto_refresh=False) as live:
            while True:
                queues = admin.queues(exact=exact).values()
                tables = [(_HEADINGS, [_row(queue, exact) for queue in queues]), *_key_tables(admin, queues)]
                live.update(Group(*(Padding(table(*each), (0, 0, 1, 0)) for each in tables)), refresh=True)
                time.sleep(interval)
    while True:
        queues = admin.queues(exact=exact).values()
        if as_json:
            print_json([_view(admin, queue, exact) for queue in queues])
        else:
            print_table(_HEADINGS, [_row(queue, exact) for queue in queues], "No queue holds a job.")
            for headings, rows in _key_tables(admin, queues):
                say("")
                print_table(headings, rows, "")
        if not watch:
            return
        time.sleep(interval)


def _view(admin: Admin, queue: QueueStats, exact: bool) -> dict[str, object]:
    keys = {"halted_by": admin.halted_keys(queue), "fair_backlogs": admin.fair_backlogs(queue)}
    return attrs.asdict(queue) | {"done": known_done(queue, exact)} | keys


def _key_tables(
    admin: Admin, queues: Collection[QueueStats]
) -> Iterator[tuple[Sequence[str], list[tuple[object, ...]]]]:
    for headings, read in (
        (("QUEUE", "HALTED ORDER KEY", "DEAD JOB"), admin.halted_keys),
        (("QUEUE", "FAIR KEY", "BACKLOG"), admin.fair_backlogs),
    ):
        rows: list[tuple[object, ...]] = [(queue.name, *entry) for queue in queues for entry in read(queue).items()]
        if rows:
            yield headings, rows


def _row(q: QueueStats, exact: bool) -> tuple[object, ...]:
    done = MoreThan(MOST_DONE_SHOWN) if known_done(q, exact) is None else q.done
    return q.name, q.ready, q.scheduled, q.waiting, q.processing, done, q.dead, age(q.oldest_ready_age_s), _limits(q)


def _limits(queue: QueueStats) -> str:
    halted = counted(queue.halted_keys, "halted key") if queue.halted_keys else None
    return ", ".join(filter(None, (control_text(queue), halted)))


@group.command()
@connecting()
def pause(connect: Connect, queue: str) -> None:
    """It goes on accepting jobs, and gives none out."""
    admin = connect()
    # Allowed, since a queue that keeps up is often empty. But a misspelt name would leave the real one running.
    doubt = "" if queue in admin.queue_names() else " It holds no job now; check the name."
    admin.queue(queue).pause()
    say(f"Paused {queue!r}.{doubt}")


@group.command()
@connecting()
def resume(connect: Connect, queue: str) -> None:
    """End a pause."""
    connect().queue(queue).resume()
    say(f"Resumed {queue!r}.")


@group.command()
@connecting()
def throttle(
    connect: Connect,
    queue: str,
    limit: Annotated[int | None, typer.Argument(help="Claims in each period.")] = None,
    per: Annotated[float, typer.Option(help="The period, in seconds.")] = 1,
    burst: Annotated[int, typer.Option(help="Claims that may come at once.")] = 1,
    off: Annotated[bool, typer.Option("--off", help="Remove the throttle.")] = False,
) -> None:
    """Limit how fast all workers together claim."""
    if off == (limit is not None):
        raise InvalidArgument("give a limit, or --off")
    if limit is None:
        connect().queue(queue).unthrottle()
        say(f"Removed the throttle from {queue!r}.")
    else:
        connect().queue(queue).throttle(limit, per, burst=burst)
        say(f"Throttled {queue!r} to {limit} in {per:g} s.")
