"""What the decorators record about a function."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast, get_args, get_origin

from attrs import define
from returns.result import Result, Success

from alkstore_app.api.claim import AsyncClaim, Claim
from alkstore_app.execution.attempt import EndHook
from alkstore_app.runtime.loggers import worker_log
from alkstore_app.services.schedules import define_schedule
from alkstore_app.tasks import naming
from alkstore_domain import validation
from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.jobs import options
from alkstore_domain.jobs.envelope import envelope
from alkstore_domain.jobs.options import TASK_DEFAULTS, EnqueueOpts, KeyOpts, NewJob, QueueOpts
from alkstore_domain.schedules import ScheduleRow
from alkstore_domain.streams import StreamEvent
from alkstore_domain.units import SECOND, Duration
from alkstore_domain.values import annotations
from alkstore_domain.values.codec import to_text
from alkstore_domain.values.signature import TaskSignature, annotated_type


class TaskOpts(QueueOpts, KeyOpts, total=False):
    """Options of `@app.task`."""

    name: str | None
    aliases: Sequence[str]
    queue: str
    time_limit_s: Duration | None
    retry_on: type[BaseException] | Sequence[type[BaseException]] | None
    priority: int | None
    delay: Duration | None
    max_delay: Duration | None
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
    # In order: the job with only the queue options, the task's default enqueue options, and the job with both.
    base: NewJob
    defaults: EnqueueOpts
    template: NewJob
    retry_on: tuple[type[BaseException], ...] | None
    time_limit_s: float | None
    schedule: ScheduleRow | None
    has_run: bool = False
    # For external tasks. An error in the first kills the job. The second is called once the job's end is written.
    normalize_result: Callable[[object], object] | None = None
    on_end: EndHook | None = None


def define_task(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    aliases: Sequence[str] = (),
    queue: str = "default",
    time_limit_s: Duration | None = None,
    retry_on: object = None,
    schedule: str | None = None,
    tz: str = "UTC",
    catch_up: int = 1,
    **others: Any,
) -> Decision[TaskDefinition]:
    def scheduled(task: str, template: NewJob, signature: TaskSignature) -> Decision[ScheduleRow | None]:
        if schedule is None:
            return Success(None)
        if signature.required:
            return invalid(f"task {task!r} has a schedule, so each parameter needs a default")
        return define_schedule(task, schedule, tz, catch_up, template._replace(payload=to_text(envelope(task, {}))))

    job_options = EnqueueOpts.__optional_keys__ - {"max_attempts"}
    validation.no_other_options(others, TaskOpts.__optional_keys__, listed_last=job_options)
    queue_options = cast(QueueOpts, {key: others.pop(key) for key in others.keys() & QueueOpts.__optional_keys__})
    defaults = cast(EnqueueOpts, others)
    return Result.do(
        TaskDefinition(
            task,
            function,
            is_async,
            old_names,
            other_names,
            signature,
            base,
            defaults,
            template,
            retried,
            limit and limit / SECOND,
            periodic,
        )
        for is_async in _is_async(function)
        for task in validation.name("task name", naming.default_name(function) if name is None else name)
        for old_names in validation.names("aliases", "an alias", aliases)
        for other_names in [naming.other_names(function) if name is None else set[str]()]
        for base in options.for_queue(queue, queue_options, TASK_DEFAULTS._replace(source="task", task=task))
        for template in options.over_defaults(base, defaults, {})
        for retried in validation.optional(_exception_classes, "retry_on", retry_on)
        for limit in validation.optional(validation.positive_duration, "time_limit_s", time_limit_s)
        for signature in TaskSignature(task, function).checked()
        for periodic in scheduled(task, template, signature)
    )


def _exception_classes(label: str, given: object) -> Decision[tuple[type[BaseException], ...]]:
    classes = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        return invalid(f"{label} must be exception classes, such as (ConnectionError, TimeoutError)")
    return Success(classes)


@define(eq=False, slots=False)
class ConsumerDefinition:
    stream: str
    name: str
    function: Callable[..., Any]
    is_async: bool
    lease_s: float

    @cached_property
    def payload_type(self) -> Any:
        return _payload_type(self.function, f"consumer {self.name!r}", (StreamEvent,))


@define(eq=False, slots=False)
class OutboxDefinition:
    name: str
    function: Callable[..., Any]
    is_async: bool
    template: NewJob

    @cached_property
    def payload_type(self) -> Any:
        return _payload_type(self.function, f"outbox {self.name!r}", (Claim, AsyncClaim))


def _payload_type(function: Callable[..., Any], whose: str, wrappers: tuple[type, ...]) -> Any:
    """The `T` in an annotation such as `event: StreamEvent[T]`."""
    parameter = next(iter(annotations.signature(function).parameters.values()))
    wrapped = annotated_type(function, parameter.annotation)
    warn_if_unresolvable(f"the payloads of {whose}", wrapped)
    payload = get_args(wrapped)[0] if get_origin(wrapped) in wrappers else None
    return None if payload is Any else payload


def define_consumer(
    function: Callable[..., Any], stream: str, name: str, lease: Duration
) -> Decision[ConsumerDefinition]:
    return Result.do(
        ConsumerDefinition(stream_name, consumer_name, function, is_async, micros / SECOND)
        for is_async in _is_async(function)
        for stream_name in validation.name("stream name", stream)
        for consumer_name in validation.name("consumer name", name)
        for micros in validation.positive_duration("visibility_timeout_s", lease)
        for _ in _takes_one(function, f"consumer {name!r} must take one argument, the event")
    )


def define_outbox(function: Callable[..., Any], name: str) -> Decision[OutboxDefinition]:
    return Result.do(
        OutboxDefinition(name, function, is_async, template)
        for is_async in _is_async(function)
        for template in options.for_outbox(name, {})
        for _ in _takes_one(function, f"outbox {name!r} needs a function that takes one argument, the claim")
    )


def _takes_one(function: Callable[..., Any], refusal: str) -> Decision[None]:
    try:
        annotations.signature(function).bind("one")
    except TypeError:
        return invalid(refusal)
    return Success(None)


def warn_if_unresolvable(what: str, type_: Any) -> None:
    if (reason := annotations.find_unresolvable(type_)) is not None:
        worker_log.warning("%s can only be plain JSON, because %s", what, reason)


def _is_async(function: object) -> Decision[bool]:
    if not callable(function) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return invalid(f"a handler must be a plain or async function, not {function!r}")
    return Success(inspect.iscoroutinefunction(function))
