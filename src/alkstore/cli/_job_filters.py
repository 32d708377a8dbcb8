"""The filters of `find_jobs`, as options of a command."""

import functools
import inspect
import re
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, get_args

import attrs
import typer

from alkstore.cli._store_options import Command, Connect
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.search import PARTS_OF_PENDING, JobFilter, SearchState, in_part_of_pending, job_filter
from alkstore_domain.values.codec import Codec

QueueArgument = Annotated[
    str | None, typer.Argument(metavar="[QUEUE]", help="Default: every queue.", show_default=False)
]

_State = StrEnum("_State", get_args(SearchState))  # type: ignore[misc]
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_TIME = "ISO 8601, in UTC unless it has an offset, or an age such as 90m or 2d"


def _option(help_: str, metavar: str) -> Any:
    return typer.Option(help=help_, metavar=metavar, show_default=False)


def _read_filter(
    *,
    only_queue: Annotated[str | None, typer.Option("--queue", help="Only this queue's jobs.", metavar="NAME")] = None,
    task: Annotated[str | None, _option("Only this task's jobs.", "NAME")] = None,
    state: Annotated[
        _State | None, typer.Option(help="Only the jobs in this state. Ready, scheduled and waiting jobs are pending.")
    ] = None,
    arg: Annotated[
        list[str] | None, _option("An argument. VALUE is JSON, or else text. Repeatable.", "NAME=VALUE")
    ] = None,
    meta: Annotated[list[str] | None, _option("An item of its meta, written like --arg.", "NAME=VALUE")] = None,
    key: Annotated[str | None, _option("Any of its keys, such as the unique key.", "TEXT")] = None,
    error_type: Annotated[str | None, _option("The last exception's class, dotted or bare.", "NAME")] = None,
    text: Annotated[str | None, _option("A literal piece of its payload or last error.", "TEXT")] = None,
    since: Annotated[str | None, _option(f"It ended, or else was created, at or after this: {_TIME}.", "TIME")] = None,
    until: Annotated[str | None, _option("Like --since, but before this.", "TIME")] = None,
) -> JobFilter:
    return unwrap(
        job_filter(
            queue=only_queue,
            task=task,
            state=None if state is None or state in PARTS_OF_PENDING else state.value,
            args=_items("--arg", arg or []),
            meta=_items("--meta", meta or []),
            key=key,
            error_type=error_type,
            text=text,
            since=None if since is None else _instant("--since", since),
            until=None if until is None else _instant("--until", until),
        )
    )


def _items(flag: str, pairs: list[str]) -> dict[str, object]:
    items: dict[str, object] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise InvalidArgument(f"{flag} must be NAME=VALUE, such as order=4711, not {pair!r}")
        if name in items:
            raise InvalidArgument(f"{flag} has {name!r} twice; a job must match every filter, so give one value")
        items[name] = Codec[object]().decode(value).value_or(value)
    return items


def _instant(flag: str, text: str) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+)([smhd])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        instant = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise InvalidArgument(f"{flag} must be {_TIME}; not {text!r}") from None
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def filtering(command: Command) -> Command:
    """Gives a command the options of `_read_filter`, and as its argument `wanted` the filter that they make."""
    options = inspect.signature(_read_filter).parameters

    @functools.wraps(command)
    def filtered(connect: Connect, **arguments: Any) -> None:
        state = arguments["state"]
        wanted = _read_filter(**{name: arguments.pop(name) for name in options})
        if state in PARTS_OF_PENDING:
            wanted = in_part_of_pending(wanted, state, connect().now())
        command(connect, wanted=wanted, **arguments)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "wanted"]
    vars(filtered)["__signature__"] = inspect.Signature([*own, *options.values()])
    return filtered


def in_queue(wanted: JobFilter, queue: str | None) -> JobFilter:
    """For a command that also takes the queue as an argument."""
    if queue is None:
        return wanted
    if wanted.queue not in (None, queue):
        raise InvalidArgument(f"give one queue, not both {queue!r} and {wanted.queue!r}")
    return attrs.evolve(wanted, queue=unwrap(validation.key("queue", queue)))
