"""The public surface as lines of text. `python -m tests.versioning.surface` rewrites the snapshot."""

import enum
import inspect
import typing
from pathlib import Path

import attrs
import typer

import alkstore
import alkstore.dashboard
import alkstore.django
import alkstore.otel
import alkstore.testing
from alkstore.cli._commands import cli
from alkstore.dashboard._actions import ACTIONS
from alkstore.dashboard._app import _PAGES
from alkstore_domain import formulas, notifications
from alkstore_domain.jobs import options
from alkstore_domain.store import settings
from alkstore_domain.values.codec import MAX_PAYLOAD_BYTES

SNAPSHOT = Path(__file__).with_name("surface.txt")
PROTOCOLS = ("__call__", "__enter__", "__aenter__", "__iter__", "__aiter__")


def describe_function(name, function):
    """A line for each argument, so that a new option is only an addition."""
    yield f"{name}(){' async' if inspect.iscoroutinefunction(inspect.unwrap(function)) else ''}"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "others")]
    for position, parameter in enumerate(parameters):
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            (keywords,) = typing.get_args(parameter.annotation)
            yield from (f"{name}({keyword}=) optional keyword" for keyword in keywords.__annotations__)
            continue
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"{parameter.kind.description} {position}"
        default = "no default" if parameter.default is parameter.empty else f"default {parameter.default!r}"
        yield f"{name}({parameter.name}=) {place}, {default}"


def describe_class(name, kind):
    yield name
    if issubclass(kind, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-2] if base.__name__ != "OSError")
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
        return
    if typing.is_typeddict(kind):
        yield from (f"{name}[{key!r}]" for key in kind.__annotations__)
    if attrs.has(kind):
        yield from (f"{name}.{field.name}" for field in attrs.fields(kind) if not field.name.startswith("_"))
    if kind in (alkstore.App, alkstore.Snooze, alkstore.Fail, alkstore.testing.ManualClock):
        yield from describe_function(name, kind.__init__)
    for base in (base for base in kind.__mro__ if base.__module__.startswith("alkstore")):
        for member, value in vars(base).items():
            if member in PROTOCOLS or not member.startswith("_"):
                is_method = inspect.isfunction(value)
                yield from describe_function(f"{name}.{member}", value) if is_method else [f"{name}.{member}"]


def describe_command(path, command):
    yield path
    for parameter in command.params:
        if "completion" not in parameter.name:
            default = "required" if parameter.required else f"default {str(parameter.default)!r}"
            for flag in parameter.opts:
                yield f"{path} {flag}: {default}{f', ${parameter.envvar}' if parameter.envvar else ''}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from describe_command(f"{path} {name}", subcommand)


def queue_defaults(job):
    return job.max_attempts, job.visibility_timeout, job.backoff_base, job.dead_retention, job.done_retention


def describe():
    for module in (alkstore, alkstore.testing, alkstore.dashboard, alkstore.otel):
        for name in module.__all__:
            value = getattr(module, name)
            yield from (describe_class if inspect.isclass(value) else describe_function)(
                f"{module.__name__}.{name}", value
            )
    yield from (f"alkstore.django.{name}" for name in alkstore.django.__all__)
    for name in ("resolve_option", "resolve_run_at", "backoff", "next_boundary", "due_boundaries"):
        yield from describe_function(f"alkstore_domain.formulas.{name}", getattr(formulas, name))
    yield from describe_function("defaults of open", settings.check_settings)
    yield f"defaults of a queue: {queue_defaults(options.QUEUE_DEFAULTS)}"
    yield f"defaults of an outbox: {queue_defaults(options.OUTBOX_DEFAULTS)}"
    yield f"defaults of a task: {queue_defaults(options.TASK_DEFAULTS)}"
    pinned = f"{formulas.BACKOFF_CAP=} {formulas.MOST_CATCH_UP=} {notifications.TOO_LARGE=}"
    yield f"pinned: {pinned} LARGEST_PAYLOAD={MAX_PAYLOAD_BYTES}"
    yield from describe_command("$ alkstore", typer.main.get_command(cli))
    yield from (f"GET {page}" for page in _PAGES)
    yield from (f"POST {path}" for path in ACTIONS)


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(set(describe()))), encoding="utf-8")
