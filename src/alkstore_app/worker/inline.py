"""`app.drain()`: a worker for tests. It runs one thing at a time, and never sleeps."""

from collections.abc import Callable
from functools import partial

from alkstore_app import chance
from alkstore_app.flows import Call, Flow, NotYet, Undo
from alkstore_app.services.claiming import try_claim
from alkstore_app.services.settling import settle, settle_unlocked, write_or_fail
from alkstore_app.shells import BaseShell
from alkstore_app.tasks.attempts import Attempt, JobAttempt
from alkstore_app.tasks.consuming import Consumption
from alkstore_app.tasks.registry import Registry
from alkstore_app.tasks.reporting import report
from alkstore_domain import transitions
from alkstore_domain.claiming import plan_claim
from alkstore_domain.errors import Timeout
from alkstore_domain.jobs import JobRow
from alkstore_domain.results import accepted
from alkstore_domain.tasks import Ending, Fail, Snooze


class Drain:
    def __init__(
        self, registry: Registry, shell: BaseShell, invoke: Callable[[Attempt], object], *, raise_errors: bool
    ) -> None:
        self._registry = registry
        self._shell = shell
        self._ports = shell.ports
        self._invoke = invoke
        self._raise_errors = raise_errors
        self._tried: set[int] = set()
        self._ran = 0
        # Jobs that came round again. They are held until the end, so that claims get past them.
        self._set_aside: list[JobRow] = []

    def run(self) -> Flow[int]:
        try:
            yield from self._until_quiet()
        except GeneratorExit:
            raise
        except BaseException:
            yield from self._give_back()
            raise
        yield from self._give_back()
        return self._ran

    def _until_quiet(self) -> Flow[None]:
        registry = self._registry
        yield from (yield from registry.register_schedules(self._ports)).tick()
        consumers = [Consumption(registry, each, self._shell, self._invoke) for each in registry.consumers.values()]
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

    def _next_job(self, queue: str) -> Flow[None]:
        plan = accepted(plan_claim(queue, 1, chance.default_worker_id(), chance.new_token()))
        found = yield try_claim(self._ports, plan, hopeful=False)
        if isinstance(found, NotYet):
            return
        (job,) = found
        if job.id in self._tried:
            self._set_aside.append(job)
            return
        self._tried.add(job.id)
        attempt = JobAttempt(self._registry, job)
        kept = self._shell.renewer.keep(job, attempt.lost)
        try:
            ending: Ending = yield Call(partial(self._invoke, attempt))
        except GeneratorExit:
            raise
        except BaseException:
            self._set_aside.append(job)
            raise
        finally:
            self._shell.renewer.drop(kept)
        outcome, held = yield from write_or_fail(partial(settle, self._ports), attempt.outcome(ending))
        report(attempt, ending, outcome, held=held)
        self._ran += ending.how != "unknown"
        self._raise(ending)

    def _raise(self, ending: Ending) -> None:
        error = Timeout("the task timed out") if ending.how == "timed out" else ending.error
        is_failure = error is not None and not isinstance(error, Snooze | Fail)
        if error is not None and (isinstance(error, KeyboardInterrupt) or (is_failure and self._raise_errors)):
            raise error

    def _give_back(self) -> Flow[None]:
        yield Undo(settle_unlocked(self._ports, [accepted(transitions.give_back(job)) for job in self._set_aside]))
