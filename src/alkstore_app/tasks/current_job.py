"""What a running handler can know and do about its own attempt."""

from contextvars import Context, ContextVar
from typing import Any

from alkstore_app.execution.attempt import BaseAttempt
from alkstore_app.tasks.registry import Registry
from alkstore_app.tasks.workflow_calls import WorkflowCalls
from alkstore_domain.errors import ClaimLost, InvalidArgument
from alkstore_domain.jobs.job import Job
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op

_current: ContextVar["CurrentJob"] = ContextVar("alkstore_attempt")


class CurrentJob(WorkflowCalls):
    """What a handler can know and do about its own attempt."""

    @property
    def job(self) -> Job[Any] | None:
        """The job as it was claimed. `None` in a consumer."""
        return self._attempt.job()

    @property
    def cancelled(self) -> bool:
        """Whether to give up: the job was cancelled or rescued, or its time limit or the grace is over."""
        attempt = self._attempt
        attempt.stop_observed = attempt.stop_requested or attempt.is_overdue()
        return attempt.stop_observed

    def ack(self, result: object = None, *, tx: object) -> None:
        """Ack the job, or save the consumer's offset, in your transaction. Its effects then happen exactly once.

        Raises `ClaimLost` if the work is no longer this handler's. Let that roll the transaction back.
        """
        runtime = self._registry.provider.runtime()
        self._check(runtime.run(self._ack(runtime.ports, result), tx))

    async def aack(self, result: object = None, *, tx: object) -> None:
        """Ack the job, or save the consumer's offset, in your transaction."""
        runtime = self._registry.provider.async_runtime()
        self._check(await runtime.run(self._ack(runtime.ports, result), tx))

    def _ack(self, ports: Ports, result: object) -> Op[bool]:
        op = self._attempt.ack(ports, result)
        self._attempt.acked = True  # set early, since with autocommit the claim is gone before the reply arrives
        return op

    def _check(self, held: bool) -> None:
        if not held:
            self._attempt.acked = False
            raise ClaimLost("this work was cancelled, rescued or already acked; roll the transaction back")


def current_job() -> CurrentJob:
    """For use inside a task or a consumer that a worker, or `app.drain()`, is running."""
    if (current := _current.get(None)) is None:
        raise InvalidArgument("current_job() works only in a handler that a worker or app.drain() is running")
    return current


def context_for(attempt: BaseAttempt, registry: Registry, base: Context) -> Context:
    """Each handler runs in a copy of `base`, so that what it sets does not reach the next one."""
    context = registry.propagation.restore(attempt.meta, base)
    context.run(_current.set, CurrentJob(attempt, registry))
    return context
