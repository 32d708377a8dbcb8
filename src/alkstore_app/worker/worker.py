"""A worker's life: start its threads, run until told to stop, and wind down within the grace."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from alkstore_app.execution.executor import aentered
from alkstore_app.execution.log import enable_loggers, log
from alkstore_app.runtime.events import AsyncAutoResetEvent, StopEvent
from alkstore_app.runtime.outage import OutageBackoff
from alkstore_app.runtime.procedures import Procedure, Stop, sleep
from alkstore_app.runtime.runtime import Runtime
from alkstore_app.services.schedules import ScheduleService
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.consumer import Consumption
from alkstore_app.worker.dispatcher import Dispatcher
from alkstore_app.worker.heartbeat import WorkerHeartbeat
from alkstore_app.worker.maintenance import Housekeeping
from alkstore_app.worker.options import Supervisor, WorkerOptions, WorkerStatus
from alkstore_app.worker.pool import Hands
from alkstore_app.worker.signals import on_stop_signal
from alkstore_domain.errors import AlkstoreError, Closed, DatabaseError
from alkstore_domain.worker.outcomes import HandlerResult, envelope

_CHECK_STOP_S = 0.1
_PULSE_S = 1.0
# How long handlers that were told to stop, and their last writes, are given to do so.
STOP_TIMEOUT_S = 2.0


class Worker:
    _runtime: Runtime
    _dispatcher: Dispatcher
    _presence: WorkerHeartbeat
    _housekeeping: Housekeeping

    def __init__(self, registry: Registry, options: WorkerOptions, supervisor: Supervisor | None = None) -> None:
        """Under a supervisor, stuck handlers are left behind, since the process is about to end."""
        self._registry = registry
        self._options = options
        self._supervisor = supervisor
        self._stopping = StopEvent()
        self._closing = threading.Event()
        self._bell = AsyncAutoResetEvent()
        self._consumers: list[Consumption] = []
        self._working: set[str] = set()  # the threads that a shutdown waits for
        self._grace_s = options.grace_s
        self._signalled = StopEvent()
        self._pulse_at = 0.0
        self._crash: BaseException | None = None

    async def run(self, stop: Stop | None) -> None:
        enable_loggers()
        with on_stop_signal(self._on_signal) if stop is None else nullcontext():
            self._runtime = await asyncio.to_thread(self._registry.stores.open_runtime)
            try:
                await asyncio.to_thread(self._runtime.renewer.connect)
                scheduler = await asyncio.to_thread(self._runtime.drive, self._prepare())
                async with aentered(self._registry.lifespan):
                    await self._serve(scheduler, self._signalled if stop is None else stop)
            finally:
                self._closing.set()
                await asyncio.to_thread(self._runtime.close)
        if self._crash is not None:
            raise self._crash

    def _queues(self) -> tuple[str, ...]:
        """Not settled until the lifespan, which may declare tasks, has been entered."""
        return self._options.queues or tuple(self._registry.queues())

    def _prepare(self) -> Procedure[ScheduleService]:
        scheduler = yield from self._registry.register_schedules(self._runtime.ports)
        served = self._queues()
        for schedule in (yield scheduler.all()):
            task = self._registry.tasks.get(schedule.name)
            is_declared = task is not None and task.periodic is not None
            with suppress(AlkstoreError):
                if not is_declared and schedule.queue in served and schedule.payload == envelope(schedule.name, {}):
                    log.warning("schedule %r still fires, but no task declares it; unschedule it", schedule.name)
        if self._options.burst:
            yield from scheduler.tick()
        return scheduler

    async def _serve(self, scheduler: ScheduleService, stop: Stop) -> None:
        enable_loggers()  # again, since the lifespan may have set logging up
        hands = Hands(self._supervisor, self._crashed)
        if isinstance(stop, StopEvent):
            stop.watch(self._bell.ring)
        try:
            self._start(hands, scheduler)
            while not (self._stopping.is_set() or stop.is_set()):
                self._report_pulse()
                await self._bell.wait(_PULSE_S if isinstance(stop, StopEvent) else _CHECK_STOP_S)
        except BaseException:
            self._grace_s = 0
            raise
        finally:
            try:
                await self._wind_down()
            finally:
                hands.close()

    def _start(self, hands: Hands, scheduler: ScheduleService) -> None:
        registry, runtime, options = self._registry, self._runtime, self._options._replace(queues=self._queues())
        queues = list(options.queues)
        for queue in set(queues) - {task.queue for task in registry.tasks.values()} - {"default"}:
            log.warning("no task of this app is declared for queue %r", queue)
        self._presence = WorkerHeartbeat(runtime, queues, registry.names(), options.concurrency)
        self._dispatcher = dispatcher = Dispatcher(
            registry, runtime, hands, options, self._stopping, self._presence.record.id
        )
        self._housekeeping = Housekeeping(runtime, dispatcher, self._presence)
        self._consumers = [Consumption(registry, each, runtime, hands.invoke) for each in registry.consumers.values()]
        if self._supervisor is not None:
            for job in self._supervisor.timed_out():
                dispatcher.finished(dispatcher.adopt(job), HandlerResult("timed out"))
            self._supervisor.ready()
        line = "worker %s serves %r, %d at a time, in %r"
        log.info(line, self._presence.record.id, queues, options.concurrency, runtime.engine.identity.name)
        self._spawn("dispatcher", self._dispatch, awaited=True)
        for number, consumer in enumerate(self._consumers):
            self._spawn(f"consumer-{number}", partial(self._persevere, "a consumer", consumer.run), awaited=True)
        self._spawn("upkeep", partial(self._housekeeping.run, self._stopping, self._closing))
        if not options.burst:
            self._spawn("scheduler", partial(self._persevere, "the scheduler", scheduler.run))

    def _report_pulse(self) -> None:
        """From the event loop, so that pulses stop if it does."""
        if self._supervisor is not None and time.monotonic() >= self._pulse_at:
            self._pulse_at, dispatcher = time.monotonic() + _PULSE_S, self._dispatcher
            is_healthy = self._housekeeping.problem is None
            self._supervisor.pulse(WorkerStatus(is_healthy, dispatcher.running, dict(dispatcher.totals)))

    async def _wind_down(self) -> None:
        self._stopping.set()
        self._dispatcher.bell.ring()
        log.info("worker %s has stopped claiming", self._presence.record.id)
        began = time.monotonic()
        await self._wait_while(lambda: time.monotonic() < began + self._grace_s)
        for held in self._dispatcher.held.copy().values():
            held.attempt.tell_to_stop()
        for consumer in self._consumers:
            if (attempt := consumer.attempt) is not None:
                attempt.tell_to_stop()
        if self._supervisor is None:
            await self._wait_while(self._has_running_handlers)
        told = time.monotonic()
        await self._wait_while(lambda: time.monotonic() < told + STOP_TIMEOUT_S)
        if left := len(self._dispatcher.held):
            log.warning("stopping with %d jobs unsettled; their claims will lapse", left)
        log.info("worker %s has stopped", self._presence.record.id)

    async def _wait_while(self, condition: Callable[[], bool]) -> None:
        while self._working and condition():
            await self._bell.wait(0.02)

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
                self._bell.ring()

        if awaited:
            self._working.add(name)
        threading.Thread(target=guarded, name=f"alkstore-{name}", daemon=True).start()

    def _crashed(self, error: BaseException) -> None:
        """A worker with a dead loop must not live on as if it were idle."""
        if self._crash is None and not self._closing.is_set():
            self._crash = error
            log.error("the worker is stopping: %s", error, exc_info=None if isinstance(error, Closed) else error)
            self._grace_s = 0
            self._stopping.set()
            self._bell.ring()

    def _dispatch(self) -> None:
        self._dispatcher.run(self._consumers_are_quiet)
        self._stopping.set()
        with suppress(DatabaseError):  # then it shows as lost for a while
            self._housekeeping.check_in(leaving=True)

    def _consumers_are_quiet(self) -> bool:
        return not any(
            (not consumer.is_backing_off and self._runtime.run(consumer.has_events())) or consumer.attempt is not None
            for consumer in self._consumers
        )

    def _persevere(self, activity: str, flow: Callable[[Stop], Procedure[None]]) -> None:
        outage = OutageBackoff(activity)
        while not self._stopping.is_set():
            try:
                self._runtime.drive(flow(self._stopping))
            except DatabaseError as error:
                self._runtime.drive(sleep(outage.failed(error), self._stopping))

    def _on_signal(self) -> None:
        if self._signalled.is_set():  # the second one ends the grace
            self._grace_s = 0
        self._signalled.set()
