"""`app.drain()`: a worker for tests. It runs one thing at a time, and never sleeps."""

from collections.abc import Callable
from functools import partial

from alkstore_app.execution.attempt import BaseAttempt
from alkstore_app.execution.executor import run_inline
from alkstore_app.runtime import entropy
from alkstore_app.runtime.procedures import Call, NotYet, Procedure, Undo
from alkstore_app.runtime.runtime import BaseRuntime
from alkstore_app.services.jobs.claim import try_claim, unclaim_all
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.consumer import ConsumerRunner
from alkstore_app.worker.hooks import hook_calls
from alkstore_app.worker.outbox_attempt import attempt_at
from alkstore_domain.errors import Timeout
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.worker.outcomes import Fail, HandlerResult, Retry, Snooze


class InlineWorker:
    def __init__(
        self, registry: Registry, runtime: BaseRuntime, invoke: Callable[[BaseAttempt], object], *, raise_errors: bool
    ) -> None:
        self._registry = registry
        self._runtime = runtime
        self._ports = runtime.ports
        self._invoke = invoke
        self._raise_errors = raise_errors
        self._tried: set[int] = set()
        self._ran = 0
        # When a claim found only maintenance to do. That may end a child, and so wake a parent in another queue.
        self._maintained_after: set[tuple[str, int]] = set()
        # Jobs that were claimed a second time. They stay claimed until the end, so that later claims skip them.
        self._set_aside: list[JobRow] = []

    def run(self) -> Procedure[int]:
        try:
            yield from self._until_idle()
        except GeneratorExit:
            raise
        except BaseException:
            yield Undo(unclaim_all(self._ports, self._set_aside))
            raise
        yield Undo(unclaim_all(self._ports, self._set_aside))
        return self._ran

    def _until_idle(self) -> Procedure[None]:
        registry = self._registry
        yield from (yield from registry.register_schedules(self._ports)).tick()
        consumers = [
            ConsumerRunner(registry, each, self._runtime, self._invoke, entropy.default_worker_id())
            for each in registry.consumers.values()
        ]
        before = None
        while before != (before := (self._ran, len(self._tried), len(self._set_aside), len(self._maintained_after))):
            for queue in registry.queues():
                yield from self._next_job(queue)
            for consumer in list(consumers):
                calls = consumer.calls
                retry = yield from consumer.run_once()
                self._ran += consumer.calls - calls
                if retry is not None:
                    consumers.remove(consumer)
                    self._raise(retry.ended)

    def _next_job(self, queue: str) -> Procedure[None]:
        request = ClaimRequest(queue, 1, entropy.default_worker_id(), entropy.new_token())
        found = yield try_claim(self._ports, request, expect_work=False)
        if isinstance(found, NotYet):
            if found.due_in == 0:
                self._maintained_after.add((queue, self._ran))
            return
        (job,) = found
        if job.id in self._tried:
            self._set_aside.append(job)
            return
        self._tried.add(job.id)
        attempt = attempt_at(self._registry, job, self._runtime.renewer)
        completion, held = yield from run_inline(self._ports, attempt, self._invoke)
        for hook in hook_calls(self._registry, completion, held=held):
            yield Call(partial(self._invoke, hook))
        if completion.ended.wait is not None:  # it runs again if it is woken
            self._tried.discard(job.id)
        self._ran += completion.ended.kind != "unknown task"
        self._raise(completion.ended)

    def _raise(self, ended: HandlerResult) -> None:
        error = Timeout("the task timed out") if ended.kind == "timed out" else ended.error
        is_failure = ended.kind != "unknown task" and not isinstance(error, Snooze | Fail | Retry)
        if error is not None and (isinstance(error, KeyboardInterrupt) or (is_failure and self._raise_errors)):
            raise error
