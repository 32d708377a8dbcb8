"""A job in the hands of one worker."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from alkstore_app.runtime import entropy
from alkstore_app.runtime.procedures import Procedure
from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.services.jobs import complete
from alkstore_app.services.jobs.queue import QueueService
from alkstore_domain.decisions import Decision, unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import Job, JobRow
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Duration

T = TypeVar("T")
S = TypeVar("S", Runtime, AsyncRuntime)


class _BaseClaim(Generic[T, S]):
    __slots__ = ("_queue", "_row", "_shell", "job")

    def __init__(self, row: JobRow, queue: QueueService[T], runtime: S) -> None:
        self.job = Job(row, queue.codec)
        self._row = row
        self._queue = queue
        self._runtime: S = runtime

    @property
    def id(self) -> int:
        return self._row.id

    @property
    def payload(self) -> T:
        return self.job.payload

    @property
    def attempts(self) -> int:
        return self._row.attempts

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.job!r})"

    def _settle(self, outcome: Decision[transitions.Transition]) -> Op[bool]:
        return complete.settle(self._queue.ports, unwrap(outcome))

    def _ack(self, result: object) -> Op[bool]:
        encoded = None if result is None else self._queue.codec.untyped().encode(result)
        return self._settle(transitions.ack(self._row, encoded))

    def _retry(self, error: str | BaseException, delay: Duration | None) -> Op[bool]:
        return self._settle(transitions.retry(self._row, error, delay, entropy.draw()))

    def _heartbeat(self, extend: Duration | None) -> Op[bool]:
        return complete.extend(self._queue.ports, unwrap(transitions.heartbeat(self._row, extend)))


class Claim(_BaseClaim[T, Runtime]):
    """Each call returns whether the claim was still held. When it was not, nothing changes."""

    __slots__ = ()

    def ack(self, result: object = None, *, tx: object = None) -> bool:
        """The job is done. It is kept, with its result, for its `done_retention_s`."""
        return self._runtime.run(self._ack(result), tx)

    def retry(self, error: str | BaseException, *, delay: Duration | None = None) -> bool:
        """The job runs again after `delay`, or the backoff. If its attempts are used up, it is dead."""
        return self._runtime.run(self._retry(error, delay))

    def fail(self, error: str | BaseException) -> bool:
        """The job is dead now."""
        return self._runtime.run(self._settle(transitions.fail(self._row, error)))

    def release(self, *, delay: Duration = 0) -> bool:
        """The job is pending again, and this attempt does not count."""
        return self._runtime.run(self._settle(transitions.release(self._row, delay)))

    def heartbeat(self, extend: Duration | None = None) -> bool:
        """The deadline becomes now + `extend`, or now + the job's `visibility_timeout_s`."""
        return self._runtime.run(self._heartbeat(extend))


class AsyncClaim(_BaseClaim[T, AsyncRuntime]):
    """`Claim`, for asyncio."""

    __slots__ = ()

    async def ack(self, result: object = None, *, tx: object = None) -> bool:
        return await self._runtime.run(self._ack(result), tx)

    async def retry(self, error: str | BaseException, *, delay: Duration | None = None) -> bool:
        return await self._runtime.run(self._retry(error, delay))

    async def fail(self, error: str | BaseException) -> bool:
        return await self._runtime.run(self._settle(transitions.fail(self._row, error)))

    async def release(self, *, delay: Duration = 0) -> bool:
        return await self._runtime.run(self._settle(transitions.release(self._row, delay)))

    async def heartbeat(self, extend: Duration | None = None) -> bool:
        return await self._runtime.run(self._heartbeat(extend))


def ack_all(queue: QueueService[Any], claims: Iterable[Claim[Any] | AsyncClaim[Any]]) -> Procedure[int]:
    jobs = []
    for claim in claims:
        if not isinstance(claim, _BaseClaim):
            raise InvalidArgument(f"ack_batch takes claims, not {type(claim).__name__}")
        jobs.append(claim._row)
    return complete.settle_all(queue.ports, unwrap(transitions.ack_all(jobs)))
