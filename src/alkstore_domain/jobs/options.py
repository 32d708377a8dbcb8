"""Checks the options that users give, and turns them into the job to insert."""

import operator
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple, TypedDict, cast

from attrs import define
from returns.result import Failure, Result, Success

from alkstore_domain import validation
from alkstore_domain.decisions import Decision, each, invalid
from alkstore_domain.formulas import resolve_option, resolve_run_at
from alkstore_domain.jobs.envelope import may_be_envelope, task_of
from alkstore_domain.jobs.job import JobRow, Source
from alkstore_domain.jobs.keys import DEBOUNCE_PREFIX, ORDER_PREFIX, fair_weight
from alkstore_domain.jobs.meta import Scalar, encode_meta, read_meta
from alkstore_domain.units import DAY, SECOND, Duration, Micros, When
from alkstore_domain.validation import INT32_MAX, Check
from alkstore_domain.values.codec import to_text


class QueueOpts(TypedDict, total=False):
    """Options of a queue handle or a task. Each job stores its own copy, so a later change leaves it as it is."""

    visibility_timeout_s: Duration | None
    max_attempts: int | None
    backoff_base_s: Duration | None
    dead_letter_retention_s: Duration | None
    done_retention_s: Duration | None
    retry_delays: Sequence[Duration] | None


class KeyOpts(TypedDict, total=False):
    """A job's keys and its meta. Tasks and schedules take them too."""

    unique_key: str | None
    concurrency_key: str | None
    concurrency_limit: int | None
    order_key: str | None
    skip_if_dead: bool | None
    fair_key: str | None
    fair_weight: float | None
    debounce_key: str | None
    meta: Mapping[str, Scalar] | None


class EnqueueOpts(KeyOpts, total=False):
    """Options of one enqueue."""

    delay: Duration | None
    max_delay: Duration | None
    run_at: datetime | None
    priority: int | None
    expires: Duration | None
    max_attempts: int | None


class NewJob(NamedTuple):
    """A job to insert, with a queue's defaults. A field that `JobRow` has too is copied to the column of that name."""

    queue: str
    due: When = When(0, from_now=True)
    expires_in: Micros | None = None
    priority: int = 0
    max_attempts: int = 3
    visibility_timeout: Micros = 300 * SECOND
    backoff_base: Micros = 5 * SECOND
    dead_retention: Micros | None = None
    done_retention: Micros = 0
    unique_key: str | None = None
    concurrency_key: str | None = None
    concurrency_limit: int | None = None
    sequence_key: str | None = None
    halts: bool | None = None
    blocked: bool | None = None
    max_delay: Micros | None = None
    fair_key: str | None = None
    fair_weight: int | None = None
    retry_delays: str | None = None
    scheduled_for: Micros | None = None
    parent_id: int | None = None
    source: Source = "queue"
    task: str | None = None
    meta: str | None = None
    payload: str = "null"  # last, so that `job[:-1]` is what the jobs of one call have in common

    def with_payloads(self, payloads: Sequence[str]) -> "Sequence[NewJob]":
        if self.source == "queue" and any(map(may_be_envelope, payloads)):
            return [self._replace(task=task_of(payload), payload=payload) for payload in payloads]
        return Alike(self, payloads)


@define
class Alike(Sequence[NewJob]):
    """Jobs that differ only in their payloads. Most batches are like that, and need no tuple made for each job."""

    template: NewJob
    payloads: Sequence[str]

    def __len__(self) -> int:
        return len(self.payloads)

    def __getitem__(self, index: Any) -> Any:
        return self.template._replace(payload=self.payloads[operator.index(index)])


def runs_of_alike(jobs: Sequence[NewJob]) -> list[Alike]:
    if type(jobs) is Alike:
        return [jobs] if jobs.payloads else []
    runs = (list(run) for _, run in groupby(jobs, lambda job: job[:-1]))
    return [Alike(run[0], [job.payload for job in run]) for run in runs]


COPIED_FIELDS = tuple(name for name in NewJob._fields if name in JobRow._fields)

OUTBOX_PREFIX = f"{validation.RESERVED_PREFIX}outbox:"
QUEUE_DEFAULTS = NewJob(queue="")
OUTBOX_DEFAULTS = QUEUE_DEFAULTS._replace(max_attempts=5, visibility_timeout=60 * SECOND)
TASK_DEFAULTS = QUEUE_DEFAULTS._replace(visibility_timeout=30 * SECOND, done_retention=DAY)

_MAX_RETRY_DELAYS = 100
# Each of these options means nothing without the key that it maps to.
_NEEDS = {
    "concurrency_limit": "concurrency_key",
    "skip_if_dead": "order_key",
    "fair_weight": "fair_key",
    "max_delay": "debounce_key",
}
CONFLICTS = (
    ("debounce_key", "unique_key"),
    ("debounce_key", "run_at"),
    ("debounce_key", "order_key"),
    ("debounce_key", "concurrency_key"),
    ("order_key", "concurrency_key"),
)


def _retry_delays(label: str, delays: object) -> Decision[str]:
    if not isinstance(delays, Sequence) or isinstance(delays, str | bytes) or not 1 <= len(delays) <= _MAX_RETRY_DELAYS:
        return invalid(f"{label} must be a list of 1 to {_MAX_RETRY_DELAYS} durations, such as [60, 600, 21600]")
    return each(validation.nonnegative_duration(f"each of {label}", delay) for delay in delays).map(to_text)


def _prefixed(prefix: str) -> Check[str]:
    return lambda label, key: validation.name(label, key).map(lambda checked: prefix + checked)


# For each option, the field of `NewJob` that it sets and the check of its value.
_OPTIONS: dict[str, tuple[str, Check[object]]] = {
    "visibility_timeout_s": ("visibility_timeout", validation.positive_duration),
    "max_attempts": ("max_attempts", validation.positive_integer),
    "backoff_base_s": ("backoff_base", validation.nonnegative_duration),
    "dead_letter_retention_s": ("dead_retention", validation.nonnegative_duration),
    "done_retention_s": ("done_retention", validation.nonnegative_duration),
    "delay": ("delay", validation.duration),  # `delay` and `run_at` become `due`
    "run_at": ("run_at", validation.instant),
    "priority": ("priority", partial(validation.integer, low=-INT32_MAX - 1, high=INT32_MAX)),
    "expires": ("expires_in", validation.duration),
    "unique_key": ("unique_key", validation.name),
    "concurrency_key": ("concurrency_key", validation.name),
    "concurrency_limit": ("concurrency_limit", validation.positive_integer),
    "order_key": ("sequence_key", _prefixed(ORDER_PREFIX)),
    "skip_if_dead": ("halts", lambda label, value: validation.boolean(label, value).map(operator.not_)),
    "debounce_key": ("sequence_key", _prefixed(DEBOUNCE_PREFIX)),
    "max_delay": ("max_delay", validation.nonnegative_duration),
    "fair_key": ("fair_key", validation.name),
    "fair_weight": ("fair_weight", fair_weight),
    "retry_delays": ("retry_delays", _retry_delays),
    "meta": ("meta", encode_meta),
}


def for_queue(name: str, options: QueueOpts, defaults: NewJob = QUEUE_DEFAULTS) -> Decision[NewJob]:
    """The template that each of a handle's jobs starts from."""
    validation.no_other_options(options, QueueOpts.__optional_keys__)
    return Result.do(
        job._replace(queue=queue) for job in _apply(defaults, options) for queue in validation.name("queue name", name)
    )


def for_outbox(name: str, options: QueueOpts) -> Decision[NewJob]:
    return Result.do(
        job._replace(queue=OUTBOX_PREFIX + outbox)
        for outbox in validation.name("outbox name", name)
        for job in for_queue(outbox, options, OUTBOX_DEFAULTS)
    )


def for_enqueue(template: NewJob, options: EnqueueOpts) -> Decision[NewJob]:
    validation.no_other_options(options, EnqueueOpts.__optional_keys__)
    given = frozenset(option for option, value in options.items() if value is not None and value is not False)
    if (refusal := _refused_combination(given)) is not None:
        return invalid(refusal)
    return _apply(template, options).map(_with_key_defaults)


@cache
def _refused_combination(given: frozenset[str]) -> str | None:
    for option in given & _NEEDS.keys():
        if (key := _NEEDS[option]) not in given:
            return f"{option} needs {'an' if key == 'order_key' else 'a'} {key}"
    return next((f"{one} cannot be combined with {other}" for one, other in CONFLICTS if {one, other} <= given), None)


def over_defaults(template: NewJob, defaults: EnqueueOpts, options: EnqueueOpts) -> Decision[NewJob]:
    """`for_enqueue`, for a task that has defaults of its own. A `run_at` beats a default `delay`.

    A default such as `max_delay` applies only to the jobs that have its key, since each enqueue may give another key.
    """
    validation.no_other_options(options, EnqueueOpts.__optional_keys__)
    given: dict[str, Any] = {option: value for option, value in options.items() if value is not None}
    merged: dict[str, Any] = {**defaults, **given}
    unused = {option: merged.pop(option) for option in defaults.keys() - given.keys() if _is_unused(option, merged)}
    return _apply(template, unused).bind(lambda _: for_enqueue(template, cast(EnqueueOpts, merged)))


def _is_unused(default: str, options: Mapping[str, object]) -> bool:
    if default in _NEEDS:
        return options.get(_NEEDS[default]) is None
    return default == "delay" and "run_at" in options


def with_inherited_meta(job: NewJob, inherited: Mapping[str, object]) -> Decision[NewJob]:
    """What the caller gave as `meta=` wins."""
    return encode_meta("meta", {**inherited, **read_meta(job.meta)}).map(lambda meta: job._replace(meta=meta))


def with_optional_meta(job: NewJob, optional: Mapping[str, str]) -> NewJob:
    """Adds each entry that the job does not have and that still fits, in order."""
    for key, value in optional.items():
        job = with_inherited_meta(job, {key: value}).value_or(job)
    return job


def _apply(job: NewJob, options: Mapping[str, object]) -> Decision[NewJob]:
    fields: dict[str, Any] = {}
    for option, value in options.items():
        if value is not None:
            field, check = _OPTIONS[option]
            if isinstance(checked := check(option, value), Failure):
                return checked
            fields[field] = checked.unwrap()
    if "delay" in fields or "run_at" in fields:
        fields["due"] = resolve_run_at(fields.pop("delay", None), fields.pop("run_at", None))
    return Success(job._replace(**fields))


def _with_key_defaults(job: NewJob) -> NewJob:
    if job.concurrency_key is not None:
        return job._replace(concurrency_limit=resolve_option(job.concurrency_limit, None, 1), halts=None)
    if job.sequence_key is None:
        return job if job.halts is None else job._replace(halts=None)
    halts = job.sequence_key.startswith(ORDER_PREFIX) and job.halts is not False
    if job.max_delay is not None and job.due.from_now:
        job = job._replace(due=When(min(job.due.micros, job.max_delay), from_now=True))
    return job._replace(blocked=True, halts=halts)
