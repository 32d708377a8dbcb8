"""From the options that users give to the job that is written."""

from datetime import datetime
from typing import NamedTuple, TypedDict

from attrs import frozen

from alkstore_domain import units, validation
from alkstore_domain.decisions import decision
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.formulas import resolve_option, resolve_run_at
from alkstore_domain.units import SECOND, Duration, Micros, When


class QueueOpts(TypedDict, total=False):
    visibility_timeout_s: Duration | None
    max_attempts: int | None
    backoff_base_s: Duration | None
    dead_letter_retention_s: Duration | None
    done_retention_s: Duration | None


class EnqueueOpts(TypedDict, total=False):
    delay: Duration | None
    run_at: datetime | None
    priority: int | None
    expires: Duration | None
    max_attempts: int | None
    unique_key: str | None
    concurrency_key: str | None
    concurrency_limit: int | None


class Stamps(NamedTuple):
    """The queue options that a job carries with it."""

    max_attempts: int
    visibility_timeout: Micros
    backoff_base: Micros
    dead_retention: Micros | None
    done_retention: Micros


QUEUE_DEFAULTS = Stamps(
    max_attempts=3,
    visibility_timeout=300 * SECOND,
    backoff_base=5 * SECOND,
    dead_retention=None,
    done_retention=0,
)


OUTBOX_PREFIX = f"{validation.RESERVED_PREFIX}outbox:"
OUTBOX_DEFAULTS = QUEUE_DEFAULTS._replace(max_attempts=5, visibility_timeout=60 * SECOND)


@frozen
class NewJob:
    """The command to add a job: everything but its payload."""

    queue: str
    stamps: Stamps
    due: When
    priority: int
    expires_in: Micros | None
    unique_key: str | None = None
    concurrency_key: str | None = None
    concurrency_limit: int | None = None
    scheduled_for: Micros | None = None


@decision
def stamp(
    defaults: Stamps = QUEUE_DEFAULTS,
    /,
    *,
    visibility_timeout_s: Duration | None = None,
    max_attempts: int | None = None,
    backoff_base_s: Duration | None = None,
    dead_letter_retention_s: Duration | None = None,
    done_retention_s: Duration | None = None,
    **others: object,
) -> Stamps:
    validation.no_other_options(others, QueueOpts.__optional_keys__)

    def span(label: str, value: Duration | None) -> Micros | None:
        return None if value is None else units.nonnegative_duration(label, value)

    lease = None
    if visibility_timeout_s is not None:
        lease = units.positive_duration("visibility_timeout_s", visibility_timeout_s)
    given = (
        _attempts(max_attempts),
        lease,
        span("backoff_base_s", backoff_base_s),
        span("dead_letter_retention_s", dead_letter_retention_s),
        span("done_retention_s", done_retention_s),
    )
    return Stamps._make(resolve_option(None, *pair) for pair in zip(given, defaults, strict=True))


@decision
def draft(
    queue: str,
    stamps: Stamps,
    /,
    *,
    delay: Duration | None = None,
    run_at: datetime | None = None,
    priority: int | None = None,
    expires: Duration | None = None,
    max_attempts: int | None = None,
    unique_key: str | None = None,
    concurrency_key: str | None = None,
    concurrency_limit: int | None = None,
    **others: object,
) -> NewJob:
    validation.no_other_options(others, EnqueueOpts.__optional_keys__)
    if concurrency_key is not None:
        concurrency_key = validation.name("concurrency_key", concurrency_key)
        limit = resolve_option(concurrency_limit, None, 1)
        concurrency_limit = validation.integer("concurrency_limit", limit, 1, validation.INT32_MAX)
    elif concurrency_limit is not None:
        raise InvalidArgument("concurrency_limit needs a concurrency_key to count by")
    attempts = resolve_option(_attempts(max_attempts), stamps.max_attempts, QUEUE_DEFAULTS.max_attempts)
    return NewJob(
        queue=queue,
        stamps=Stamps(attempts, *stamps[1:]),
        due=resolve_run_at(
            None if delay is None else units.duration("delay", delay),
            None if run_at is None else units.instant("run_at", run_at),
        ),
        priority=validation.integer(
            "priority", resolve_option(priority, None, 0), -validation.INT32_MAX - 1, validation.INT32_MAX
        ),
        expires_in=None if expires is None else units.duration("expires", expires),
        unique_key=None if unique_key is None else validation.name("unique_key", unique_key),
        concurrency_key=concurrency_key,
        concurrency_limit=concurrency_limit,
    )


def _attempts(value: int | None) -> int | None:
    return None if value is None else validation.integer("max_attempts", value, 1, validation.INT32_MAX)
