"""What the decorators record about a function."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Unpack, get_args, get_origin

from attrs import define
from returns.result import Result, Success

from alkstore_app.runtime.loggers import worker_log
from alkstore_app.services.schedules import define_schedule
from alkstore_app.tasks import naming
from alkstore_domain import validation
from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.jobs import options
from alkstore_domain.jobs.envelope import envelope
from alkstore_domain.jobs.options import TASK_DEFAULTS, NewJob, QueueOpts
from alkstore_domain.schedules import ScheduleRow
from alkstore_domain.streams import StreamEvent
from alkstore_domain.units import SECOND, Duration
from alkstore_domain.values import annotations
from alkstore_domain.values.codec import to_text
from alkstore_domain.values.signature import TaskSignature, annotated_type


class TaskOpts(QueueOpts, total=False):
    """Options of `@app.task`."""

    name: str | None
    aliases: Sequence[str]
    queue: str
    time_limit_s: Duration | None
    priority: int | None
    schedule: str | None
    tz: str
    catch_up: int


@define(eq=False)
class TaskDefinition:
    name: str
    function: Callable[..., Any]
    is_async: bool
    aliases: list[str]
    other_names: set[str]
    signature: TaskSignature
    template: NewJob
    time_limit_s: float | None
    schedule: ScheduleRow | None
    has_run: bool = False


def define_task(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    aliases: Sequence[str] = (),
    queue: str = "default",
    time_limit_s: Duration | None = None,
    priority: int | None = None,
    schedule: str | None = None,
    tz: str = "UTC",
    catch_up: int = 1,
    **queue_options: Unpack[QueueOpts],
) -> Decision[TaskDefinition]:
    def scheduled(task: str, template: NewJob, signature: TaskSignature) -> Decision[ScheduleRow | None]:
        if schedule is None:
            return Success(None)
        if signature.required:
            return invalid(f"task {task!r} has a schedule, so each parameter needs a default")
        return define_schedule(task, schedule, tz, catch_up, template._replace(payload=to_text(envelope(task, {}))))

    validation.no_other_options(queue_options, TaskOpts.__optional_keys__)
    return Result.do(
        TaskDefinition(
            task, function, is_async, old_names, other_names, signature, template, limit and limit / SECOND, periodic
        )
        for is_async in _is_async(function)
        for task in validation.name("task name", naming.default_name(function) if name is None else name)
        for old_names in validation.names("aliases", "an alias", aliases)
        for other_names in [naming.other_names(function) if name is None else set[str]()]
        for for_queue in options.for_queue(queue, queue_options, TASK_DEFAULTS._replace(source="task", task=task))
        for template in options.for_enqueue(for_queue, {"priority": priority})
        for limit in validation.optional(validation.positive_duration, "time_limit_s", time_limit_s)
        for signature in TaskSignature(task, function).checked()
        for periodic in scheduled(task, template, signature)
    )


@define(eq=False, slots=False)
class ConsumerDefinition:
    stream: str
    name: str
    function: Callable[..., Any]
    is_async: bool
    lease_s: float

    @cached_property
    def payload_type(self) -> Any:
        parameter = next(iter(annotations.signature(self.function).parameters.values()))
        event = annotated_type(self.function, parameter.annotation)
        warn_if_unresolvable(f"the payloads of consumer {self.name!r}", event)
        payload = get_args(event)[0] if get_origin(event) is StreamEvent else None
        return None if payload is Any else payload


def define_consumer(
    function: Callable[..., Any], stream: str, name: str, lease: Duration
) -> Decision[ConsumerDefinition]:
    def takes_an_event(consumer: ConsumerDefinition) -> Decision[ConsumerDefinition]:
        try:
            annotations.signature(function).bind("event")
        except TypeError:
            return invalid(f"consumer {name!r} must take one argument, the event")
        return Success(consumer)

    consumer: Decision[ConsumerDefinition] = Result.do(
        ConsumerDefinition(stream_name, consumer_name, function, is_async, micros / SECOND)
        for is_async in _is_async(function)
        for stream_name in validation.name("stream name", stream)
        for consumer_name in validation.name("consumer name", name)
        for micros in validation.positive_duration("visibility_timeout_s", lease)
    )
    return consumer.bind(takes_an_event)


def warn_if_unresolvable(what: str, type_: Any) -> None:
    if (reason := annotations.find_unresolvable(type_)) is not None:
        worker_log.warning("%s can only be plain JSON, because %s", what, reason)


def _is_async(function: object) -> Decision[bool]:
    if not callable(function) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return invalid(f"a handler must be a plain or async function, not {function!r}")
    return Success(inspect.iscoroutinefunction(function))
