"""A job that one worker has claimed."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from alkstore_app.runtime import entropy
from alkstore_app.runtime.procedures import Procedure
from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.services.jobs.complete import complete, complete_all, extend
from alkstore_app.services.jobs.queue import QueueService
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import Job, JobRow, job_row
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Duration

T = TypeVar("T")
S = TypeVar("S", Runtime, AsyncRuntime)


class _BaseClaim(Generic[T, S]):
    __slots__ = ("_queue", "_row", "_runtime", "job")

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

    def _complete(self, transition: Transition) -> Op[bool]:
        return complete(self._queue.ports, transition)

    def _ack(self, result: object) -> Op[bool]:
        encoded = None if result is None else unwrap(self._queue.codec.untyped().encode(result))
        return complete(self._queue.ports, transitions.ack(self._row, encoded))

    def _retry(self, error: str | BaseException, delay: Duration | None) -> Op[bool]:
        wait = unwrap(validation.optional(validation.duration, "delay", delay))
        return self._complete(transitions.retry(self._row, error, wait, entropy.draw()))

    def _release(self, delay: Duration) -> Op[bool]:
        return self._complete(transitions.release(self._row, unwrap(validation.duration("delay", delay))))

    def _heartbeat(self, duration: Duration | None) -> Op[bool]:
        lease = unwrap(validation.optional(validation.positive_duration, "extend", duration))
        return extend(self._queue.ports, transitions.heartbeat(self._row, lease))


class Claim(_BaseClaim[T, Runtime]):
    """A hold on one `job`. Each call returns whether the claim was still held. If it was not, nothing changes."""

    __slots__ = ()

    def ack(self, result: object = None, *, tx: object = None) -> bool:
        """Mark the job done. It is kept, with its result, for its `done_retention_s`."""
        return self._runtime.run(self._ack(result), tx)

    def retry(self, error: str | BaseException, *, delay: Duration | None = None) -> bool:
        """Run the job again after `delay`, or the backoff. If its attempts are used up, it is dead."""
        return self._runtime.run(self._retry(error, delay))

    def fail(self, error: str | BaseException) -> bool:
        """Make the job dead now."""
        return self._runtime.run(self._complete(transitions.fail(self._row, error)))

    def release(self, *, delay: Duration = 0) -> bool:
        """Make the job pending again, without counting this attempt."""
        return self._runtime.run(self._release(delay))

    def heartbeat(self, extend: Duration | None = None) -> bool:
        """Move the claim's deadline. It becomes now + `extend`, or now + the job's `visibility_timeout_s`."""
        return self._runtime.run(self._heartbeat(extend))


class AsyncClaim(_BaseClaim[T, AsyncRuntime]):
    """`Claim`, for asyncio."""

    __slots__ = ()

    async def ack(self, result: object = None, *, tx: object = None) -> bool:
        """Mark the job done."""
        return await self._runtime.run(self._ack(result), tx)

    async def retry(self, error: str | BaseException, *, delay: Duration | None = None) -> bool:
        """Run the job again after `delay`, or the backoff."""
        return await self._runtime.run(self._retry(error, delay))

    async def fail(self, error: str | BaseException) -> bool:
        """Make the job dead now."""
        return await self._runtime.run(self._complete(transitions.fail(self._row, error)))

    async def release(self, *, delay: Duration = 0) -> bool:
        """Make the job pending again, without counting this attempt."""
        return await self._runtime.run(self._release(delay))

    async def heartbeat(self, extend: Duration | None = None) -> bool:
        """Move the claim's deadline."""
        return await self._runtime.run(self._heartbeat(extend))


def ack_all(queue: QueueService[Any], claims: Iterable[Claim[Any] | AsyncClaim[Any]]) -> Procedure[int]:
    acks = []
    for claim in claims:
        if not isinstance(claim, _BaseClaim):
            raise InvalidArgument(f"ack_batch takes claims, not {type(claim).__name__}")
        acks.append(transitions.ack(job_row(claim.job)))
    return complete_all(queue.ports, acks)
