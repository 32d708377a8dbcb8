"""`app.drain()`: a worker for tests. It runs one thing at a time, and never sleeps."""

from collections.abc import Callable
from functools import partial

from alkstore_app.execution.attempt import Attempt, JobAttempt
from alkstore_app.execution.log import report
from alkstore_app.runtime import entropy
from alkstore_app.runtime.procedures import Call, NotYet, Procedure, Undo
from alkstore_app.runtime.runtime import BaseRuntime
from alkstore_app.services.jobs.claim import try_claim
from alkstore_app.services.jobs.complete import settle, settle_unlocked, write_or_fail
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.consumer import Consumption
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import Timeout
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.claim import claim_request
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.worker.outcomes import Fail, HandlerResult, Snooze


class Drain:
    def __init__(
        self, registry: Registry, runtime: BaseRuntime, invoke: Callable[[Attempt], object], *, raise_errors: bool
    ) -> None:
        self._registry = registry
        self._runtime = runtime
        self._ports = runtime.ports
        self._invoke = invoke
        self._raise_errors = raise_errors
        self._tried: set[int] = set()
        self._ran = 0
        # Jobs that came round again. They are held until the end, so that claims get past them.
        self._set_aside: list[JobRow] = []

    def run(self) -> Procedure[int]:
        try:
            yield from self._until_quiet()
        except GeneratorExit:
            raise
        except BaseException:
            yield from self._give_back()
            raise
        yield from self._give_back()
        return self._ran

    def _until_quiet(self) -> Procedure[None]:
        registry = self._registry
        yield from (yield from registry.register_schedules(self._ports)).tick()
        consumers = [Consumption(registry, each, self._runtime, self._invoke) for each in registry.consumers.values()]
        before = None
        while before != (before := (self._ran, len(self._tried), len(self._set_aside))):
            for queue in registry.queues():
                yield from self._next_job(queue)
            for consumer in list(consumers):
                calls = consumer.calls
                setback = yield from consumer.run_once()
                self._ran += consumer.calls - calls
                if setback is not None:
                    consumers.remove(consumer)
                    self._raise(setback.ending)

    def _next_job(self, queue: str) -> Procedure[None]:
        plan = unwrap(claim_request(queue, 1, entropy.default_worker_id(), entropy.new_token()))
        found = yield try_claim(self._ports, plan, hopeful=False)
        if isinstance(found, NotYet):
            return
        (job,) = found
        if job.id in self._tried:
            self._set_aside.append(job)
            return
        self._tried.add(job.id)
        attempt = JobAttempt(self._registry, job)
        kept = self._runtime.renewer.keep(job, attempt.lost)
        try:
            ending: HandlerResult = yield Call(partial(self._invoke, attempt))
        except GeneratorExit:
            raise
        except BaseException:
            self._set_aside.append(job)
            raise
        finally:
            self._runtime.renewer.drop(kept)
        outcome, held = yield from write_or_fail(partial(settle, self._ports), attempt.outcome(ending))
        report(attempt, ending, outcome, held=held)
        self._ran += ending.how != "unknown"
        self._raise(ending)

    def _raise(self, ending: HandlerResult) -> None:
        error = Timeout("the task timed out") if ending.how == "timed out" else ending.error
        is_failure = error is not None and not isinstance(error, Snooze | Fail)
        if error is not None and (isinstance(error, KeyboardInterrupt) or (is_failure and self._raise_errors)):
            raise error

    def _give_back(self) -> Procedure[None]:
        yield Undo(settle_unlocked(self._ports, [unwrap(transitions.give_back(job)) for job in self._set_aside]))
