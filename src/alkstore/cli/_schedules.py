"""`alkstore schedules`."""

import time
from typing import Annotated

import typer

from alkstore._views import schedule_view
from alkstore.cli._output import JsonOption, print_json, print_table, say, short_time
from alkstore.cli._store_options import Connect, connecting
from alkstore_app.admin import boundaries
from alkstore_app.runtime.zones import find_zone
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import AlkstoreError
from alkstore_domain.units import SECOND, to_datetime

group = typer.Typer(
    help="Look at schedules, and run, pause or remove them.", no_args_is_help=True, rich_markup_mode=None
)


@group.command("list")
@connecting()
def list_schedules(connect: Connect, as_json: JsonOption = False) -> None:
    """Each schedule, and when it next fires."""
    views = list(map(schedule_view, connect().store.schedules()))
    if as_json:
        return print_json(views)
    rows = [
        (s["name"], s["spec"], s["tz"], s["queue"], "paused" if s["paused"] else short_time(s["next_fire_at"]))
        for s in views
    ]
    return print_table(("NAME", "SPEC", "ZONE", "QUEUE", "NEXT FIRE"), rows, "No schedules.")


@group.command()
@connecting()
def pause(connect: Connect, name: str) -> None:
    """It fires nothing until it is resumed."""
    _report(connect().store.pause_schedule(name), "Paused", name)


@group.command()
@connecting()
def resume(connect: Connect, name: str) -> None:
    """End a pause. What passed meanwhile is skipped."""
    _report(connect().store.resume_schedule(name), "Resumed", name)


@group.command()
@connecting()
def remove(connect: Connect, name: str) -> None:
    """Delete it. A task that still declares it registers it again when a worker starts."""
    _report(connect().store.unschedule(name), "Removed", name)


@group.command()
@connecting()
def run(connect: Connect, name: str, as_json: JsonOption = False) -> None:
    """Enqueue its job now, even if it is paused. Its next fire does not move."""
    if (job_id := connect().run_schedule(name)) is None:
        raise _no_such(name)
    say(f"Enqueued job {job_id} for {name!r}.", as_json, {"id": job_id})


def _no_such(name: str) -> AlkstoreError:
    return AlkstoreError(f"there is no schedule {name!r}; see `alkstore schedules list`")


def _report(existed: bool, verb: str, name: str) -> None:
    if not existed:
        raise _no_such(name)
    say(f"{verb} {name!r}.")


@group.command()
def preview(
    spec: Annotated[str, typer.Argument(help="Cron, or '@every 5m'.")],
    tz: Annotated[str, typer.Option(help="An IANA time zone.")] = "UTC",
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=1000, help="How many fires to show.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """When a spec would next fire. It needs no database."""
    found = boundaries(spec, tz, int(time.time()) * SECOND, count)
    fires = [to_datetime(boundary).astimezone(unwrap(find_zone(tz))) for boundary in found]
    if as_json:
        return print_json([fire.isoformat() for fire in fires])
    return print("\n".join(f"{fire:%a %Y-%m-%d %H:%M:%S %Z}" for fire in fires))
