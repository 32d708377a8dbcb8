"""Searching the jobs, one range of ids at a time."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from alkstore_domain.jobs.job import JobRow, JobState
from alkstore_domain.jobs.search import JobFilter
from alkstore_domain.ports.runner import Op


class Index(NamedTuple):
    """One queue's processing, done or dead jobs. Each of these can be read without passing any other job."""

    queue: str
    state: JobState


class Span(NamedTuple):
    """How many jobs there are from one id to another, both included."""

    jobs: int
    low: int
    high: int


class JobSearch(Protocol):
    """An `index` of `None` stands for every job. `low` and `high` are included."""

    def span(self, index: Index | None, low: int, high: int, limit: int, *, newest_first: bool) -> Op[Span | None]:
        """The span of the first `limit` jobs in this range, or `None` if it has none."""

    def candidates(self, index: Index | None, low: int, high: int, wanted: JobFilter) -> Op[list[tuple[int, int]]]:
        """The id and the size in bytes of each job in this range that may match."""

    def ids_in_state(
        self, state: JobState, queue: str | None, low: int, high: int, limit: int, *, newest_first: bool = False
    ) -> Op[list[int]]:
        """The first `limit` pending, processing or dead jobs in this range, in order, however many done jobs it has."""

    def candidates_among(self, ids: Sequence[int], wanted: JobFilter) -> Op[list[tuple[int, int]]]:
        """Like `candidates`, for these jobs."""

    def read(self, ids: Sequence[int]) -> Op[list[JobRow]]:
        """In the order of their ids."""

    def lock(self, ids: Sequence[int]) -> Op[list[JobRow]]:
        """Like `read`, for an `ATOMIC` operation. It waits for rows that others have locked."""
