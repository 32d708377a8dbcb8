"""An attempt at a message of an outbox that the app has declared."""

from functools import partial
from typing import Any

from alkstore_app.api.claim import AsyncClaim, Claim
from alkstore_app.execution.attempt import JobAttempt
from alkstore_app.execution.log import log_attempt
from alkstore_app.runtime.renewer import Renewer
from alkstore_app.services.jobs.queue import QueueService
from alkstore_app.tasks.definition import OutboxDefinition
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.task_attempt import TaskAttempt
from alkstore_app.worker.traced_attempt import TracedAttempt
from alkstore_domain.jobs.job import Job, JobRow
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import HandlerResult


class OutboxAttempt(JobAttempt):
    # `deliver` holds the claim and may complete it itself, so a claim that is gone is no cause to stop or to warn.
    acked = True

    def __init__(self, registry: Registry, outbox: OutboxDefinition, row: JobRow, renewer: Renewer) -> None:
        super().__init__(row, renewer)
        self.name, self.is_async, self.around = f"outbox {outbox.name}", outbox.is_async, registry.around
        self._registry = registry
        self._outbox = outbox

    def prepare(self) -> partial[Any]:
        provider, outbox = self._registry.provider, self._outbox
        queue = partial(QueueService, template=outbox.template, codec=self._registry.codec(outbox.payload_type))
        if self.is_async:
            return partial(
                outbox.function, AsyncClaim(self.row, queue((runtime := provider.async_runtime()).ports), runtime)
            )
        return partial(outbox.function, Claim(self.row, queue(provider.runtime().ports), provider.runtime()))

    def job(self) -> Job[Any]:
        return Job(self.row, self._registry.codec(self._outbox.payload_type))

    def decide(self, ended: HandlerResult, draw: float) -> Transition:
        return outcomes.for_delivery(self.row, ended, draw)

    def report(self, ended: HandlerResult, transition: Transition, *, held: bool) -> None:
        if held:
            log_attempt(self.name, ended, transition, held=True, acked=False)


def attempt_at(registry: Registry, row: JobRow, renewer: Renewer) -> JobAttempt:
    if (outbox := registry.outboxes.get(row.queue)) is not None:
        return OutboxAttempt(registry, outbox, row, renewer)
    if registry.tracer is None:
        return TaskAttempt(registry, row, renewer)
    return TracedAttempt(registry, row, renewer, registry.tracer)
