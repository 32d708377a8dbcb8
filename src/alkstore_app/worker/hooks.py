"""The calls that follow an attempt's write: the app's `on_failure`, and a task's `on_end`.

They run where handlers do, so that they cannot hold up or break the dispatcher.
"""

import inspect
import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from alkstore_app.execution.attempt import RETURNED_NOTHING, BaseAttempt, Completion, Hook
from alkstore_app.execution.log import log_error, summary
from alkstore_app.tasks.registry import Registry
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import Job, job_row
from alkstore_domain.jobs.transitions import DeleteJob, SetState, Transition
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import to_micros
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import HandlerResult


class HookCall(BaseAttempt):
    def __init__(
        self, name: str, hook: Callable[..., object], job: Job[Any], error: BaseException | None, around: Sequence[Hook]
    ) -> None:
        self.is_async, self.meta = inspect.iscoroutinefunction(hook), job_row(job).meta
        self.around = around
        self._name = name
        self._job = job
        self._call = partial(hook, job, error)

    def prepare(self) -> partial[Any]:
        return self._call

    def job(self) -> Job[Any]:
        return self._job

    def ack(self, ports: Ports, result: object) -> Op[bool]:
        raise InvalidArgument(f"{self._name} runs after the attempt has ended, so it cannot ack")

    def ended(self, value: object, error: BaseException | None) -> HandlerResult:
        if error is not None:
            log_error(logging.ERROR, error, "job %d: %s raised %r", self._job.id, self._name, summary(error))
        return RETURNED_NOTHING


def hook_calls(registry: Registry, completion: Completion, *, held: bool) -> Iterator[HookCall]:
    """For a completion that has been written, or whose claim was gone."""
    attempt, ended, transition = completion
    around = attempt.around_later_hooks
    if not held:
        if attempt.on_end is not None and attempt.acked:
            done = _job_after(registry, DeleteJob(attempt.row, Reason.DONE, ended.result))
            yield HookCall("the end hook", attempt.on_end, done, None, around)
        return
    error = outcomes.failure(ended, transition)
    if registry.on_failure is not None and error is not None:
        job = _job_after(registry, transition)
        yield HookCall("on_failure", registry.on_failure, job, error, around)
    if attempt.on_end is not None and (isinstance(transition, DeleteJob) or transition.ends):
        yield HookCall("the end hook", attempt.on_end, _job_after(registry, transition), error, around)


def _job_after(registry: Registry, transition: Transition) -> Job[Any]:
    clock = registry.provider.settings.clock
    now = to_micros(datetime.now(UTC) if clock is None else clock.now())
    if isinstance(transition, DeleteJob):  # it is done, and was not kept
        transition = SetState(
            transition.job, transition.reason, "done", transition.job.attempts, result=transition.result
        )
    return Job(transition.with_history(now).apply(transition.job, now), registry.codec())
