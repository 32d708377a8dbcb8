"""`alkstore streams`."""

import json
from typing import Annotated, Any

import attrs
import typer

from alkstore._views import event_view, iso
from alkstore.cli._output import JsonOption, YesOption, confirm, counted, print_json, print_table, say, short_time
from alkstore.cli._store_options import Connect, connecting

group = typer.Typer(help="Look at streams, and trim them.", no_args_is_help=True, rich_markup_mode=None)

_HEADINGS = ("STREAM", "HEAD", "KEPT", "CONSUMER", "OFFSET", "LAG", "LOST", "WORKERS")
_NO_CONSUMER: list[tuple[object, ...]] = [(None,) * 5]


@group.command("list")
@connecting()
def list_streams(connect: Connect, as_json: JsonOption = False) -> None:
    """Each stream, with its consumers, how far behind they are, and why."""
    streams = connect().streams()
    if as_json:
        return print_json([attrs.asdict(stream, value_serializer=_instants_as_text) for stream in streams])
    rows = [
        (stream.name, stream.head, stream.kept, *consumer)
        for stream in streams
        for consumer in [(name, c.offset, c.lag, c.lost, len(c.workers)) for name, c in stream.consumers.items()]
        or _NO_CONSUMER
    ]
    print_table(_HEADINGS, rows, "No streams.")
    for stream in streams:
        for name, consumer in stream.consumers.items():
            if (failure := consumer.failure) is not None:
                say(f"Consumer {name!r} of {stream.name!r} is failing at event {failure.offset}: {failure.summary}")
                next_try = short_time(iso(failure.retry_at))
                say(f"  Attempt {failure.attempts:,} was on worker {failure.worker_id}. Next try: {next_try}.")
    return None


def _instants_as_text(_record: object, field: "attrs.Attribute[Any] | None", value: Any) -> object:
    return iso(value) if field is not None and field.name.endswith("_at") else value


@group.command()
@connecting()
def tail(
    connect: Connect,
    stream: str,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many of the last events.")] = 10,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on with new events until Ctrl-C.")] = False,
    as_json: JsonOption = False,
) -> None:
    """The last events, one on each line."""
    handle = connect().store.stream(stream)
    for event in handle.subscribe(after=max(0, handle.head() - lines), timeout=None if follow else 0):
        view = event_view(event)
        key = "" if event.key is None else f"{event.key}  "
        line = (
            f"{event.offset}  {short_time(view['created_at'])}  {key}{json.dumps(view['payload'], ensure_ascii=False)}"
        )
        say(line, as_json, view)


@group.command()
@connecting()
def trim(connect: Connect, stream: str, offset: int, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Delete the events at or below an offset."""
    handle = connect().store.stream(stream)
    through = min(offset, handle.head())
    behind = [name for name, consumer in handle.consumers().items() if consumer.offset < through]
    warning = f" These consumers have not read them all: {', '.join(map(repr, behind))}." if behind else ""
    confirm(f"Delete the events of {stream!r} up to offset {through}?{warning}", yes)
    deleted = handle.trim_to(through)
    say(f"Deleted {counted(deleted, 'event')}.", as_json, {"deleted": deleted})
