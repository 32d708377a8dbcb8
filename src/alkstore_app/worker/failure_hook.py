"""The app's `on_failure`. It runs where handlers do, so that it cannot hold up or break the dispatcher."""

import inspect
import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from alkstore_app.execution.attempt import RETURNED_NOTHING, BaseAttempt, Completion, Hook
from alkstore_app.execution.log import log_error, summary
from alkstore_app.tasks.registry import FailureHook, Registry
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.job import Job, job_row
from alkstore_domain.jobs.transitions import SetState
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import to_micros
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import HandlerResult


class FailureHookCall(BaseAttempt):
    def __init__(self, hook: FailureHook, job: Job[Any], error: BaseException, around: Sequence[Hook]) -> None:
        self.is_async, self.meta = inspect.iscoroutinefunction(hook), job_row(job).meta
        self.around = around
        self._job = job
        self._call = partial(hook, job, error)

    def prepare(self) -> partial[Any]:
        return self._call

    def job(self) -> Job[Any]:
        return self._job

    def ack(self, ports: Ports, result: object) -> Op[bool]:
        raise InvalidArgument("on_failure runs after the attempt has ended, so it cannot ack")

    def ended(self, value: object, error: BaseException | None) -> HandlerResult:
        if error is not None:
            log_error(logging.ERROR, error, "job %d: on_failure raised %r", self._job.id, summary(error))
        return RETURNED_NOTHING


def failure_hook_call(registry: Registry, completion: Completion) -> FailureHookCall | None:
    """For a completion that has been written."""
    transition, hook = completion.transition, registry.on_failure
    if hook is None or not isinstance(transition, SetState):
        return None
    if (error := outcomes.failure(completion.ended, transition)) is None:
        return None
    clock = registry.provider.settings.clock
    row = transition.apply(transition.job, to_micros(datetime.now(UTC) if clock is None else clock.now()))
    return FailureHookCall(hook, Job(row, registry.codec()), error, completion.attempt.around_failure_hook)
