"""An attempt at a task's job, in an app that has a tracer."""

from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import partial
from typing import Any

from alkstore_app.execution.attempt import Completion
from alkstore_app.execution.tracing import AttemptSpan, Tracer
from alkstore_app.runtime.renewer import Renewer
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.task_attempt import TaskAttempt
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import HandlerResult


class TracedAttempt(TaskAttempt):
    """Its span starts and ends where the handler runs, so that an exporter cannot hold up the dispatcher."""

    tracer: Tracer
    _started_span: AttemptSpan | None = None

    def __init__(self, registry: Registry, row: JobRow, renewer: Renewer, tracer: Tracer) -> None:
        super().__init__(registry, row, renewer)
        self.tracer = tracer
        self.around, self.around_later_hooks = (self._enter_span, *self.around), (self._enter_span,)

    def prepare(self) -> partial[Any] | HandlerResult:
        self._span()
        return super().prepare()

    def completion(self, ended: HandlerResult) -> Completion:
        completion = super().completion(ended)
        self._span().end(completion.transition, outcomes.failure(ended, completion.transition))
        return completion

    def report(self, ended: HandlerResult, transition: Transition, *, held: bool) -> None:
        context = copy_context()
        context.run(self._span().make_current)
        context.run(super().report, ended, transition, held=held)

    def _enter_span(self) -> AbstractContextManager[None]:
        """A hook is called in the handler's own context, which ends with the handler. So there is nothing to undo."""
        self._span().make_current()
        return nullcontext()

    def _span(self) -> AttemptSpan:
        """Starts it if need be. An attempt may complete without being prepared, if its process was killed."""
        if self._started_span is None:
            self._started_span = self.tracer.process(self.row)
        return self._started_span
