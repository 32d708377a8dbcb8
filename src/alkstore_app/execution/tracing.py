"""What tasks need from a tracer. `alkstore.otel` has the implementation."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.jobs.transitions import Transition


class Sending(NamedTuple):
    """An enqueue under way. The caller inserts jobs of this template, and adds their ids."""

    template: NewJob  # with the trace context in its meta
    ids: list[int]


class AttemptSpan(Protocol):
    def make_current(self) -> None:
        """For the rest of the calling `contextvars.Context`. It works after `end` too."""

    def end(self, transition: Transition, failure: BaseException | None) -> None: ...


class Tracer(Protocol):
    """It raises nothing of its own, so that tracing cannot fail an enqueue or a job."""

    def send(self, template: NewJob, count: int) -> AbstractContextManager[Sending]: ...

    def process(self, job: JobRow) -> AttemptSpan: ...

    def step(self, name: str) -> AbstractContextManager[object]: ...
