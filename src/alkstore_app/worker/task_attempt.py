"""An attempt at a task's job."""

from functools import partial
from typing import Any

from returns.result import Failure

from alkstore_app.execution.attempt import RETURNED_NOTHING
from alkstore_app.execution.log import log_attempt, logs_successes
from alkstore_app.execution.run import Run
from alkstore_app.runtime.renewer import Renewer
from alkstore_app.services.jobs.complete import complete
from alkstore_app.tasks.definition import TaskDefinition, warn_if_unresolvable
from alkstore_app.tasks.registry import Registry
from alkstore_app.tasks.workflow_calls import Replayable
from alkstore_domain.decisions import Decision, unwrap
from alkstore_domain.errors import CodecError, Misuse
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.envelope import load_envelope
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import Job, JobRow
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import HandlerResult


class TaskAttempt(Replayable):
    _run: Run | None = None
    _task: TaskDefinition | None = None
    _refusal = HandlerResult("unknown task")

    def __init__(self, registry: Registry, row: JobRow, renewer: Renewer) -> None:
        super().__init__(row, renewer)
        self.around = registry.around
        self._registry = registry
        try:
            self.name, self._kwargs = load_envelope(row.payload)
        except CodecError as error:
            self._refusal = HandlerResult("invalid", error=error)
            return
        self._task = registry.find(self.name)
        if self._task is None and registry.external is not None:
            self._task = registry.external.find(row)
        if self._task is not None:
            self.known_task, self.on_end = self.name, self._task.on_end
            self.is_async, self.time_limit_s = self._task.is_async, self._task.time_limit_s

    def prepare(self) -> partial[Any] | HandlerResult:
        if (task := self._task) is None:
            return self._refusal
        try:
            kwargs = task.signature.load_call(self._registry.converter, self._kwargs)
        except CodecError as error:
            if self.row.source == "task" and task.signature.argument_error(self._kwargs) is not None:
                return HandlerResult("unknown task", error=error)  # another version of the task accepted them
            raise
        if not task.has_run:
            task.has_run = True
            warn_if_unresolvable(f"the result of task {task.name!r}", task.signature.result_type)
        return partial(task.function, **kwargs)

    def run(self) -> Run:
        if self._run is None:
            self._run = Run(self, None if self._task is None else self._task.retry_on)
        return self._run

    def ended(self, value: object, error: BaseException | None) -> HandlerResult:
        if (run := self._run) is None:
            return super().ended(value, error)
        error = outcomes.fatal_member(error) or error
        decided = run.close(error)
        if decided is None or isinstance(error, Misuse) or self.is_overdue():
            return super().ended(value, error)
        return decided

    def returned(self, value: object) -> HandlerResult:
        if value is None or (self.row.done_retention == 0 and self.row.parent_id is None and self.on_end is None):
            return RETURNED_NOTHING
        if isinstance(result := self._encode(value), Failure):
            error = result.failure()
            return HandlerResult(
                "invalid", error=type(error)(f"the task ran, but its result cannot be stored: {error}")
            )
        return HandlerResult("returned", result.unwrap())

    def ack(self, ports: Ports, result: object) -> Op[bool]:
        if self._run is not None:
            self._run.check_may_ack()
        return complete(ports, transitions.ack(self.row, None if result is None else unwrap(self._encode(result))))

    def job(self) -> Job[Any]:
        return Job(self.row, self._registry.codec())

    def decide(self, ended: HandlerResult, draw: float) -> Transition:
        return outcomes.for_task(self.row, self.name, ended, draw, None if self._task is None else self._task.retry_on)

    def report(self, ended: HandlerResult, transition: Transition, *, held: bool) -> None:
        if held and transition.reason is Reason.DONE and not logs_successes():
            return
        write = partial(log_attempt, self.name, ended, transition, held=held, acked=self.acked)
        self._registry.propagation.run(self.meta, write)

    def _encode(self, result: object) -> Decision[str]:
        assert self._task is not None
        if self._task.normalize_result is not None:
            result = self._task.normalize_result(result)
        return self._registry.codec(self._task.signature.result_type).encode(result)
