"""A job's failed attempts. They are stored as JSON in the job's own row, so they commit with it and go with it."""

import json
from datetime import datetime
from enum import StrEnum

import attrs
from attrs import frozen

from alkstore_domain.units import to_datetime, to_micros

# The history keeps the first attempt, which often shows the cause, and this many of the latest.
LATEST_KEPT = 24


class Reason(StrEnum):
    """Why a job changed. `Job.reason` is never `DONE`, `RELEASED` or `WAITING`, and `CANCELLED` only in a join."""

    DONE = "done"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    LEASE_EXPIRED = "lease_expired"
    EXPIRED = "expired"
    UNKNOWN_TASK = "unknown_task"
    RELEASED = "released"
    WAITING = "waiting"
    CANCELLED = "cancelled"


@frozen
class Attempt:
    """An attempt that failed or lapsed. `number` starts at 1 again after a requeue.

    `error_type` is the exception's dotted class name, such as `builtins.KeyError`, or `None` if there was no exception.
    """

    number: int
    worker_id: str | None
    started_at: datetime
    ended_at: datetime
    reason: Reason
    error_type: str | None
    error: str


def with_attempt(history: str | None, attempt: Attempt) -> str:
    instants = {"started_at": to_micros(attempt.started_at), "ended_at": to_micros(attempt.ended_at)}
    entries = [*json.loads(history or "[]"), attrs.asdict(attempt) | instants]
    return json.dumps(entries[:1] + entries[1:][-LATEST_KEPT:], separators=(",", ":"))


def read_history(history: str | None) -> list[Attempt]:
    return [
        Attempt(
            entry["number"],
            entry["worker_id"],
            to_datetime(entry["started_at"]),
            to_datetime(entry["ended_at"]),
            Reason(entry["reason"]),
            entry["error_type"],
            entry["error"],
        )
        for entry in json.loads(history or "[]")
    ]
