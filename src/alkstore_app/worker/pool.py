"""Where handlers run: async ones as tasks on the event loop, and sync ones on threads."""

import asyncio
import contextvars
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from alkstore_app.execution.attempt import BaseAttempt
from alkstore_app.execution.bridge import RunningLoop, call_in_context
from alkstore_app.execution.executor import aexecute, execute
from alkstore_app.tasks.current_job import context_for
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.loop_monitor import LoopMonitor
from alkstore_app.worker.options import SupervisorLink
from alkstore_app.worker.task_attempt import TaskAttempt
from alkstore_domain.jobs.envelope import envelope
from alkstore_domain.values.codec import to_text
from alkstore_domain.worker.outcomes import HandlerResult
from alkstore_domain.worker.supervision import JobEnded, JobStarted

A = TypeVar("A", bound=BaseAttempt)
Finished: TypeAlias = Callable[[Any, HandlerResult], None]

# Async handlers start in small groups, so that quick ones end before the garbage collector scans them. With 500 started
# at once, collection takes a fifth of the time.
_TASKS_AT_ONCE = 25


class HandlerPool:
    """Make it on the loop, inside the lifespan hook, so that handlers see the context variables that the hook sets."""

    def __init__(
        self, registry: Registry, supervisor: SupervisorLink | None, crashed: Callable[[BaseException], None]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop_for_threads = RunningLoop()
        self._context_for = partial(
            context_for, registry=registry, base=registry.propagation.without(contextvars.copy_context())
        )
        self._supervisor = supervisor
        self._crashed = crashed
        self._tasks: dict[asyncio.Task[HandlerResult], BaseAttempt] = {}
        self._monitor = LoopMonitor(self._tasks)
        self._for_threads: queue.SimpleQueue[tuple[BaseAttempt, Finished] | None] = queue.SimpleQueue()
        self._threads = 0
        self._on_threads: set[BaseAttempt] = set()

    def start(self, attempts: Sequence[A], finished: Callable[[A, HandlerResult], None]) -> None:
        """For the dispatcher's thread. A whole batch reaches the loop in one call."""
        if on_loop := [attempt for attempt in attempts if attempt.is_async]:
            self._loop.call_soon_threadsafe(self._make_tasks, on_loop, finished)
        for attempt in attempts:
            if not attempt.is_async:
                self._on_threads.add(attempt)
                if len(self._on_threads) > self._threads:
                    self._threads += 1
                    # A daemon, unlike a `ThreadPoolExecutor`'s, so that a stuck handler cannot keep the process alive.
                    threading.Thread(target=self._work, name="alkstore-handler", daemon=True).start()
                self._for_threads.put((attempt, finished))

    def invoke(self, attempt: BaseAttempt) -> HandlerResult:
        """Run a handler, and wait for it. Never call it on the loop's own thread."""
        context = self._context_for(attempt)
        if attempt.is_async:
            return self._loop_for_threads.run(aexecute(attempt), context)
        return execute(attempt, partial(call_in_context, attempt, context, self._loop_for_threads), self._started)

    def close(self) -> None:
        self._monitor.stop()
        for _ in range(self._threads):
            self._for_threads.put(None)

    def _work(self) -> None:
        try:
            while (job := self._for_threads.get()) is not None:
                attempt, finished = job
                ended = self.invoke(attempt)
                self._on_threads.discard(attempt)
                self._ended(attempt, ended, finished)
        except BaseException as error:
            self._crashed(error)

    def _make_tasks(self, attempts: Sequence[BaseAttempt], finished: Finished) -> None:
        self._monitor.start()
        task_ended, context = partial(self._task_ended, finished), contextvars.Context()
        for attempt in attempts[:_TASKS_AT_ONCE]:
            self._monitor.starting = attempt
            self._tasks[task := self._make_task(attempt)] = attempt
            if task.done():
                self._task_ended(finished, task)
            else:
                task.add_done_callback(task_ended, context=context)
        self._monitor.starting = None
        if rest := attempts[_TASKS_AT_ONCE:]:
            self._loop.call_soon(self._make_tasks, rest, finished)

    def _make_task(self, attempt: BaseAttempt) -> asyncio.Task[HandlerResult]:
        """An eager task runs here until it first waits, which spares it a turn of the loop."""
        # Not wrapped in another coroutine, which a GeneratorExit from an awaited future would hit as well.
        coroutine, context = aexecute(attempt, self._started), self._context_for(attempt)
        if sys.version_info >= (3, 12) and self._loop.get_task_factory() is None:
            return asyncio.Task(coroutine, loop=self._loop, context=context, eager_start=True)
        return self._loop.create_task(coroutine, context=context)

    def _task_ended(self, finished: Finished, task: asyncio.Task[HandlerResult]) -> None:
        attempt = self._tasks.pop(task)
        try:
            # A task ends as cancelled only if the cancel came before its handler began, or as it returned.
            self._ended(attempt, HandlerResult("interrupted") if task.cancelled() else task.result(), finished)
        except BaseException as error:
            self._crashed(error)

    def _started(self, attempt: BaseAttempt) -> None:
        if self._supervisor is not None and isinstance(attempt, TaskAttempt) and attempt.time_limit_s is not None:
            without_arguments = attempt.row._replace(payload=to_text(envelope(attempt.name, {})))
            self._supervisor.send(JobStarted(without_arguments, attempt.time_limit_s))

    def _ended(self, attempt: BaseAttempt, ended: HandlerResult, finished: Finished) -> None:
        if self._supervisor is not None and attempt.time_limit_s is not None and isinstance(attempt, TaskAttempt):
            self._supervisor.send(JobEnded(attempt.claim_key))
        finished(attempt, ended)
