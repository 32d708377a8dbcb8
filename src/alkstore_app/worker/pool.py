"""Where handlers run: async ones as tasks on the loop, and sync ones on threads."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue

from alkstore_app.execution.attempt import Attempt, JobAttempt
from alkstore_app.execution.executor import RunningLoop, acall, call
from alkstore_app.worker.loop_monitor import LoopMonitor
from alkstore_app.worker.options import Supervisor
from alkstore_domain.values.codec import to_text
from alkstore_domain.worker.outcomes import HandlerResult, envelope

Finished = Callable[[JobAttempt, HandlerResult], None]


class Hands:
    """Make it on the loop, inside the lifespan, whose context each handler then gets a copy of."""

    def __init__(self, supervisor: Supervisor | None, crashed: Callable[[BaseException], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop_for_threads = RunningLoop()
        self._context = contextvars.copy_context()
        self._supervisor = supervisor
        self._crashed = crashed
        self._tasks: dict[asyncio.Task[HandlerResult], JobAttempt] = {}
        self._monitor = LoopMonitor(self._tasks)
        self._for_threads: SimpleQueue[tuple[JobAttempt, Finished] | None] = SimpleQueue()
        self._threads = 0
        self._on_threads: set[JobAttempt] = set()

    def start(self, attempts: Sequence[JobAttempt], finished: Finished) -> None:
        """For the dispatcher's thread. A whole batch reaches the loop in one hop."""
        if on_loop := [attempt for attempt in attempts if attempt.is_async]:
            self._loop.call_soon_threadsafe(self._make_tasks, on_loop, finished)
        for attempt in attempts:
            if not attempt.is_async:
                self._on_threads.add(attempt)
                if len(self._on_threads) > self._threads:
                    self._threads += 1
                    # A daemon, unlike an executor's, so that a stuck handler cannot keep the process alive.
                    threading.Thread(target=self._work, name="alkstore-handler", daemon=True).start()
                self._for_threads.put((attempt, finished))

    def invoke(self, attempt: Attempt) -> HandlerResult:
        """For a consumer's thread, which waits for the handler."""
        if not attempt.is_async:
            return call(attempt, self._context.copy(), self._loop_for_threads)
        running: Future[HandlerResult] = self._context.copy().run(
            asyncio.run_coroutine_threadsafe, acall(attempt), self._loop
        )
        return running.result()

    def close(self) -> None:
        self._monitor.stop()
        for _ in range(self._threads):
            self._for_threads.put(None)

    def _work(self) -> None:
        try:
            while (job := self._for_threads.get()) is not None:
                attempt, finished = job
                ending = call(attempt, self._context.copy(), self._loop_for_threads, self._started)
                self._on_threads.discard(attempt)
                self._ended(attempt, ending, finished)
        except BaseException as error:
            self._crashed(error)

    def _make_tasks(self, attempts: Sequence[JobAttempt], finished: Finished) -> None:
        self._monitor.start()
        for attempt in attempts:
            # Not wrapped in a coroutine of ours, which a GeneratorExit from an awaited future would hit as well.
            task = self._loop.create_task(acall(attempt, self._started), context=self._context.copy())
            task.add_done_callback(partial(self._task_ended, attempt, finished))
            self._tasks[task] = attempt

    def _task_ended(self, attempt: JobAttempt, finished: Finished, task: asyncio.Task[HandlerResult]) -> None:
        del self._tasks[task]
        try:
            # A task ends as cancelled only if that came before its handler began, or as it returned.
            self._ended(attempt, HandlerResult("stopped") if task.cancelled() else task.result(), finished)
        except BaseException as error:
            self._crashed(error)

    def _started(self, attempt: Attempt) -> None:
        if self._supervisor is not None and isinstance(attempt, JobAttempt) and attempt.time_limit_s is not None:
            without_arguments = attempt.row._replace(payload=to_text(envelope(attempt.name, {})))
            self._supervisor.started(without_arguments, attempt.time_limit_s)

    def _ended(self, attempt: JobAttempt, ending: HandlerResult, finished: Finished) -> None:
        if self._supervisor is not None and attempt.time_limit_s is not None:
            self._supervisor.ended(attempt.row)
        finished(attempt, ending)
