"""A worker's life: start its threads, run until asked to stop, and wind down within the grace period."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from alkstore_app.execution.bridge import aentered
from alkstore_app.runtime.events import AsyncAutoResetEvent, Stop, StopEvent
from alkstore_app.runtime.loggers import enable_loggers
from alkstore_app.runtime.loggers import worker_log as log
from alkstore_app.runtime.outage import OutageBackoff
from alkstore_app.runtime.procedures import Procedure, sleep
from alkstore_app.runtime.runtime import Runtime
from alkstore_app.services.schedules import ScheduleService
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.consumer import ConsumerRunner
from alkstore_app.worker.dispatcher import Dispatcher
from alkstore_app.worker.heartbeat import WorkerHeartbeat
from alkstore_app.worker.maintenance import MaintenanceLoop
from alkstore_app.worker.options import SupervisorLink, WorkerOptions
from alkstore_app.worker.pool import HandlerPool
from alkstore_app.worker.signals import on_stop_signal
from alkstore_domain.errors import Closed, DatabaseError
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.worker import recycling
from alkstore_domain.worker.outcomes import HandlerResult
from alkstore_domain.worker.recycling import ProcessUsage
from alkstore_domain.worker.supervision import STOP_TIMEOUT_S, WorkerStatus

_CHECK_STOP_S = 0.1
_STATUS_EVERY_S = 1.0


class Worker:
    _runtime: Runtime
    _dispatcher: Dispatcher
    _heartbeat: WorkerHeartbeat
    _maintenance: MaintenanceLoop

    def __init__(self, registry: Registry, options: WorkerOptions, supervisor: SupervisorLink | None = None) -> None:
        """Under a supervisor, stuck handlers are left behind, since the process is about to end."""
        self._registry = registry
        self._options = options
        self._supervisor = supervisor
        self._timed_out: list[JobRow] = []
        self._stopping = StopEvent()
        self._closing = threading.Event()
        self._event = AsyncAutoResetEvent()
        self._consumers: list[ConsumerRunner] = []
        self._working: set[str] = set()  # the threads that a shutdown waits for
        self._grace_s = options.grace_s
        self._signalled = StopEvent()
        self._status_at = 0.0
        self._is_recycling = False
        self._crash: BaseException | None = None

    async def run(self, stop: Stop | None) -> None:
        enable_loggers()
        with on_stop_signal(self._on_signal) if stop is None else nullcontext():
            self._runtime = await asyncio.to_thread(self._registry.provider.open_runtime)
            try:
                await asyncio.to_thread(self._runtime.renewer.connect)
                scheduler = await asyncio.to_thread(self._runtime.drive, self._prepare())
                async with aentered(self._registry.lifespan):
                    await self._serve(scheduler, self._signalled if stop is None else stop)
            finally:
                self._closing.set()
                await asyncio.to_thread(self._runtime.close_blocking)
        if self._crash is not None:
            raise self._crash

    def _queues(self) -> tuple[str, ...]:
        """Call it after the lifespan hook has been entered, because that hook may declare tasks."""
        return self._options.queues or tuple(self._registry.queues())

    def _prepare(self) -> Procedure[ScheduleService]:
        scheduler = yield from self._registry.register_schedules(self._runtime.ports)
        served = self._queues()
        for schedule in (yield self._runtime.ports.schedules.all()):
            task = self._registry.tasks.get(schedule.name)
            is_declared = task is not None and task.schedule is not None
            if not is_declared and schedule.job.queue in served and schedule.job.task == schedule.name:
                log.warning("schedule %r still fires, but no task declares it; unschedule it", schedule.name)
        # The supervisor keeps these jobs without their arguments, which `on_failure` needs. And a step that a
        # workflow has recorded since it started has reset its attempts.
        for job in () if self._supervisor is None else self._supervisor.timed_out:
            stored = yield self._runtime.ports.jobs.get(job.queue, job.id)
            self._timed_out.append(
                job if stored is None else job._replace(payload=stored.payload, attempts=stored.attempts)
            )
        if self._options.burst:
            yield from scheduler.tick()
        return scheduler

    async def _serve(self, scheduler: ScheduleService, stop: Stop) -> None:
        enable_loggers()  # again, since the lifespan may have set logging up
        pool = HandlerPool(self._registry, self._supervisor, self._crashed)
        if isinstance(stop, StopEvent):
            stop.watch(self._event.set)
        try:
            self._start(pool, scheduler)
            while not (self._stopping.is_set() or stop.is_set()):
                self._send_status()
                await self._event.wait(_STATUS_EVERY_S if isinstance(stop, StopEvent) else _CHECK_STOP_S)
            if self._is_recycling and self._supervisor is not None:
                self._supervisor.send("recycling")
                # Nothing is waiting for this process to end, so the grace period begins only if it is asked to stop.
                await self._wait_while(lambda: self._crash is None and not stop.is_set())
        except BaseException:
            self._grace_s = 0
            raise
        finally:
            try:
                await self._wind_down()
            finally:
                pool.close()

    def _start(self, pool: HandlerPool, scheduler: ScheduleService) -> None:
        registry, runtime, options = self._registry, self._runtime, self._options._replace(queues=self._queues())
        queues = list(options.queues)
        for queue in set(queues) - {*registry.queues()} - {"default"}:
            log.warning("no task of this app is declared for queue %r", queue)
        self._heartbeat = WorkerHeartbeat(runtime, queues, registry.names(), options.concurrency, registry.consumers)
        worker_id = self._heartbeat.record.id
        self._dispatcher = dispatcher = Dispatcher(
            registry, runtime, pool, options, self._stopping, worker_id, self._jobs_left
        )
        self._maintenance = MaintenanceLoop(runtime, dispatcher, self._heartbeat)
        self._consumers = [
            ConsumerRunner(registry, each, runtime, pool.invoke, worker_id) for each in registry.consumers.values()
        ]
        if self._supervisor is not None:
            for job in self._timed_out:
                attempt = dispatcher.adopt(job)
                attempt.run_s = attempt.time_limit_s or 0.0
                dispatcher.finished(attempt, HandlerResult("timed out"))
            self._supervisor.send("ready")
        line = "worker %s serves %r, %d at a time, in %r"
        log.info(line, worker_id, queues, options.concurrency, runtime.engine.identity.name)
        self._spawn("dispatcher", self._dispatch, awaited=True)
        for number, consumer in enumerate(self._consumers):
            self._spawn(
                f"consumer-{number}", partial(self._run_until_stopped, "a consumer", consumer.run), awaited=True
            )
        self._spawn("maintenance", partial(self._maintenance.run, self._stopping, self._closing))
        if not options.burst:
            self._spawn("scheduler", partial(self._run_until_stopped, "the scheduler", scheduler.run))

    def _send_status(self) -> None:
        """It is sent from the event loop, so that the supervisor notices if the loop is blocked."""
        if self._supervisor is not None and time.monotonic() >= self._status_at:
            self._status_at, dispatcher = time.monotonic() + _STATUS_EVERY_S, self._dispatcher
            is_healthy = self._maintenance.problem is None and not self._stopping.is_set()
            self._supervisor.send(WorkerStatus(is_healthy, dispatcher.running, dict(dispatcher.totals)))

    def _jobs_left(self, started: int) -> int:
        """For the dispatcher's thread. The worker stops once the process has reached one of its limits."""
        limits = self._options.limits
        if not any(limits):
            return sys.maxsize
        usage = ProcessUsage(started, sum(consumer.handled for consumer in self._consumers), _peak_memory_bytes())
        if (left := recycling.jobs_left(limits, usage)) == 0:
            line = "worker %s has reached its limit, with %d jobs and %d MB; it will finish its jobs and be replaced"
            log.info(line, self._heartbeat.record.id, started, usage.peak_memory_bytes // recycling.MEGABYTE)
            self._is_recycling = True
            self._stopping.set()
            self._event.set()
        return left

    async def _wind_down(self) -> None:
        self._stopping.set()
        self._dispatcher.event.set()
        began = time.monotonic()
        await self._wait_while(lambda: time.monotonic() < began + self._grace_s)
        for running in (*self._dispatcher.held.copy().values(), *self._dispatcher.hook_calls.copy()):
            running.request_stop()
        for consumer in self._consumers:
            if (attempt := consumer.attempt) is not None:
                attempt.request_stop()
        if self._supervisor is None:
            await self._wait_while(self._has_running_handlers)
        asked = time.monotonic()
        await self._wait_while(lambda: time.monotonic() < asked + STOP_TIMEOUT_S)
        if left := len(self._dispatcher.held):
            log.warning("stopping with %d jobs unsettled; their claims will lapse", left)
        log.info("worker %s has stopped", self._heartbeat.record.id)

    async def _wait_while(self, condition: Callable[[], bool]) -> None:
        while self._working and condition():
            self._send_status()
            await self._event.wait(0.02)

    def _has_running_handlers(self) -> bool:
        return self._dispatcher.running > 0 or any(consumer.attempt is not None for consumer in self._consumers)

    def _spawn(self, name: str, work: Callable[[], None], *, awaited: bool = False) -> None:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._crashed(error)
            finally:
                self._working.discard(name)
                self._event.set()

        if awaited:
            self._working.add(name)
        threading.Thread(target=guarded, name=f"alkstore-{name}", daemon=True).start()

    def _crashed(self, error: BaseException) -> None:
        """A worker that has lost one of its threads must not live on as if it were idle."""
        if self._crash is None and not self._closing.is_set():
            self._crash = error
            log.error("the worker is stopping: %s", error, exc_info=None if isinstance(error, Closed) else error)
            self._grace_s = 0
            self._stopping.set()
            self._event.set()

    def _dispatch(self) -> None:
        self._dispatcher.run(self._consumers_are_idle)
        self._stopping.set()
        with suppress(DatabaseError):  # if this fails, the worker shows as lost for a while
            self._maintenance.send_heartbeat(leaving=True)

    def _consumers_are_idle(self) -> bool:
        return not any(
            (not consumer.is_backing_off and self._runtime.run(consumer.has_events())) or consumer.attempt is not None
            for consumer in self._consumers
        )

    def _run_until_stopped(self, activity: str, procedure: Callable[[Stop], Procedure[None]]) -> None:
        outage = OutageBackoff(activity)
        while not self._stopping.is_set():
            try:
                self._runtime.drive(procedure(self._stopping))
            except DatabaseError as error:
                self._runtime.drive(sleep(outage.failed(error), self._stopping))

    def _on_signal(self) -> None:
        if self._signalled.is_set():  # a second signal ends the grace period
            self._grace_s = 0
        self._signalled.set()


def _peak_memory_bytes() -> int:
    import resource  # Windows lacks it

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
