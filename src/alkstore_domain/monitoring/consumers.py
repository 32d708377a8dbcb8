"""Why a consumer is behind, and how many events were trimmed before it read them."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve, frozen

from alkstore_domain.monitoring.records import WorkerRecord
from alkstore_domain.streams import consumer_stats
from alkstore_domain.units import Micros
from alkstore_domain.validation import RESERVED_PREFIX

_LOCK_PREFIX = f"{RESERVED_PREFIX}consumer:"


@frozen
class ConsumerFailure:
    """The handler has failed `attempts` times in a row on the event at `offset`. The rest is about the last time."""

    offset: int
    error_type: str | None
    summary: str
    error: str
    worker_id: str
    failed_at: Micros
    retry_at: Micros
    attempts: int = 1


@frozen
class ConsumerProblems:
    """What the holder of a consumer's lock records beside its offset."""

    failure: ConsumerFailure | None = None
    # The consumer's offset at that failure. Version 1.0 and `save_offset` move the offset and leave the failure.
    failed_after: int = 0
    lost: int = 0
    # Trimmed events up to this offset are in `lost` already, or went before the consumer began.
    counted_through: int = 0


@frozen
class ConsumerRecord:
    """`workers` are the ids of the live workers that have this consumer."""

    offset: int
    lag: int
    failure: ConsumerFailure | None
    lost: int
    workers: list[str]


@frozen
class StreamRecord:
    name: str
    head: int
    kept: int
    consumers: Mapping[str, ConsumerRecord]


def current(problems: ConsumerProblems | None, saved: int, next_kept: int) -> ConsumerProblems:
    """What holds for a consumer at offset `saved`, if the next event that the stream has is at `next_kept`.

    `problems` is `None` for a consumer that has not begun, which has lost nothing.
    """
    if problems is None:
        return ConsumerProblems(counted_through=next_kept - 1)
    if (failure := problems.failure) is not None and (problems.failed_after, failure.offset) != (saved, next_kept):
        problems = evolve(problems, failure=None)
    if (trimmed := next_kept - 1 - max(saved, problems.counted_through)) > 0:
        problems = evolve(problems, lost=problems.lost + trimmed, counted_through=next_kept - 1)
    return problems


def after_failure(problems: ConsumerProblems, saved: int, failure: ConsumerFailure) -> ConsumerProblems:
    """`problems` are those that were `current` for the event."""
    earlier = 0 if problems.failure is None else problems.failure.attempts
    return evolve(problems, failure=evolve(failure, attempts=earlier + 1), failed_after=saved)


def stream_record(
    name: str, head: int, kept: int, stored: Mapping[str, tuple[int, ConsumerProblems]], live: Sequence[WorkerRecord]
) -> StreamRecord:
    """A consumer that a live worker has is listed even before it has saved an offset."""
    declared = {consumer for worker in live for stream, consumer in worker.consumers if stream == name}
    records = {}
    for consumer in sorted(declared | stored.keys()):
        saved, problems = stored.get(consumer, (0, None))
        problems = current(problems, saved, next_kept=max(saved, head - kept) + 1)
        workers = [worker.id for worker in live if (name, consumer) in worker.consumers]
        lag = consumer_stats(saved, head).lag
        records[consumer] = ConsumerRecord(saved, lag, problems.failure, problems.lost, workers)
    return StreamRecord(name, head, kept, records)


def lock_name(stream: str, consumer: str) -> str:
    """Every version must agree on this name, or two of them could run one consumer at once."""
    return f"{_LOCK_PREFIX}{hashlib.sha256(stream.encode()).hexdigest()[:16]}:{consumer}"


def lock_label(name: str, streams: Iterable[str]) -> str:
    """A lock's name for people to read."""
    if name.startswith(_LOCK_PREFIX):
        consumer = name.removeprefix(_LOCK_PREFIX).partition(":")[2]
        for stream in streams:
            if lock_name(stream, consumer) == name:
                return f"consumer {consumer!r} of stream {stream!r}"
    return name
