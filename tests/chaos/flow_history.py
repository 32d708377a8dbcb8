"""The part of a run's history that `flows.py` made."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple


class Request(NamedTuple):
    id: int
    kind: str
    job: int
    key: str


class Span(NamedTuple):
    """When a request's transaction began, and when its commit returned, if it did."""

    began: float
    committed: float


class Outcome(NamedTuple):
    """The row that a handler wrote in the transaction of its ack, or a step in that of its checkpoint."""

    request: int
    job: int
    what: str
    turn: int


class Failure(NamedTuple):
    """An entry of a job's history."""

    attempt: int
    reason: str
    error_type: str | None


class Job(NamedTuple):
    id: int
    task: str
    state: str
    attempts: int
    failures: list[Failure]
    parent: int | None = None
    result: Any = None


class Try(NamedTuple):
    job: int
    attempt: int
    started_at: float


class Raised(NamedTuple):
    job: int
    attempt: int
    error_type: str
    earliest_retry: float


class Turn(NamedTuple):
    """A claim of one of the flood's jobs."""

    queue: str
    key: str
    claimed_at: float


@dataclass(frozen=True)
class Flows:
    spans: dict[int, Span]
    confirmed: set[int]
    rolled_back: set[int]
    requests: list[Request]
    outcomes: list[Outcome]
    jobs: list[Job]
    tries: list[Try]
    raised: list[Raised]
    turns: list[Turn]


def gather_flows(entries, database, store):
    queue = store.queue("flows")
    committed = {request: at for _, at, *requests in entries["requested"] for request in requests}

    def described(job):
        failures = [
            Failure(attempt.number, attempt.reason, attempt.error_type and attempt.error_type.rpartition(".")[2])
            for attempt in queue.history(job.id)
        ]
        result = queue.wait_result(job.id) if (job.task, job.state) == ("fulfil", "done") else None
        return Job(job.id, job.task, job.state, job.attempts, failures, job.parent_id, result)

    return Flows(
        spans={
            request: Span(began, committed.get(request, math.inf))
            for began, *requests in entries["requesting"]
            for request in requests
        },
        confirmed=set(committed),
        rolled_back={request for requests in entries["withdrawn"] for request in requests},
        requests=[Request(*row) for row in database.execute("SELECT id, kind, job, lane FROM requests")],
        outcomes=[Outcome(*row) for row in database.execute("SELECT request, job, what, turn FROM outcomes")],
        jobs=[described(job) for job in store.find_jobs(queue="flows")],
        tries=[Try(*entry) for entry in entries["tried"]],
        raised=[Raised(*entry) for entry in entries["raised"]],
        turns=[Turn(*entry) for entry in entries["turn"]],
    )
