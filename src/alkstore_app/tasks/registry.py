"""Everything that an app knows: its handlers, its hooks and where its database is."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from enum import Enum
from typing import Any, Final, Protocol, TypeAlias

import cattrs
from attrs import Factory, define

from alkstore_app.execution.attempt import Hook
from alkstore_app.execution.tracing import Tracer
from alkstore_app.runtime.deferred import asyncio
from alkstore_app.runtime.procedures import Procedure
from alkstore_app.services.schedules import ScheduleService
from alkstore_app.tasks.definition import ConsumerDefinition, OutboxDefinition, TaskDefinition
from alkstore_app.tasks.propagation import Propagation
from alkstore_app.tasks.provider import StoreProvider
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.job import Job, JobRow
from alkstore_domain.ports.engine import Ports
from alkstore_domain.values.codec import Codec

FailureHook: TypeAlias = Callable[[Job[Any], BaseException], object]


class _Default(Enum):
    TX = "the app's transaction"

    def __repr__(self) -> str:
        return "<the app's>"


# The default of `tx=` on a task and its handle. It is not `None`, because that opts out of the app's transaction.
APPS_TX: Final = _Default.TX


async def _to_thread(function: Callable[[], Any]) -> Any:
    return await asyncio.to_thread(function)


class ExternalTasks(Protocol):
    """Tasks that another framework declares, such as `django.tasks`. The app's workers run them too."""

    def names(self) -> Iterable[str]: ...
    def queues(self) -> Iterable[str]: ...
    def find(self, job: JobRow) -> TaskDefinition | None:
        """It never raises, since the dispatcher calls it."""


@define
class Registry:
    provider: StoreProvider
    lifespan: Sequence[Hook]
    around: Sequence[Hook]
    on_failure: FailureHook | None
    propagation: Propagation
    # Gives the transaction of a task's write that names none.
    default_tx: Callable[[], object] | None
    # Runs sync code for async code. Django needs it on the thread that has its connection.
    to_thread: Callable[[Callable[[], Any]], Awaitable[Any]] = _to_thread
    tracer: Tracer | None = None
    external: ExternalTasks | None = None
    tasks: dict[str, TaskDefinition] = Factory(dict)
    consumers: dict[tuple[str, str], ConsumerDefinition] = Factory(dict)
    outboxes: dict[str, OutboxDefinition] = Factory(dict)  # by queue
    # By name and by declared alias.
    _by_name: dict[str, TaskDefinition] = Factory(dict)
    # By the default names that a task has in other processes. One that two tasks share finds neither.
    _by_other_name: dict[str, TaskDefinition | None] = Factory(dict)

    def add_task(self, task: TaskDefinition) -> None:
        for name in (task.name, *task.aliases):
            if name in self._by_name:
                raise InvalidArgument(f"there is already a task named {name!r}; give one of them another name=")
        self.tasks[task.name] = task
        self._by_name |= dict.fromkeys((task.name, *task.aliases), task)
        for name in task.other_names:
            self._by_other_name[name] = None if name in self._by_other_name else task

    def find(self, name: str) -> TaskDefinition | None:
        """The task that runs a job of this name."""
        return self._by_name.get(name) or self._by_other_name.get(name)

    def names(self) -> list[str]:
        """Every name that `find` knows, and those of the external tasks."""
        own = filter(self.find, {*self._by_name, *self._by_other_name})
        return sorted({*own, *(self.external.names() if self.external else ())})

    def add_consumer(self, consumer: ConsumerDefinition) -> None:
        if self.consumers.setdefault((consumer.stream, consumer.name), consumer) is not consumer:
            raise InvalidArgument(f"stream {consumer.stream!r} already has a consumer named {consumer.name!r}")

    def add_outbox(self, outbox: OutboxDefinition) -> None:
        if self.outboxes.setdefault(outbox.template.queue, outbox) is not outbox:
            raise InvalidArgument(f"outbox {outbox.name!r} already has a function that delivers it")

    def tx(self, given: object) -> object:
        if given is not APPS_TX:
            return given
        return None if self.default_tx is None else self.default_tx()

    def queues(self) -> list[str]:
        own = (task.template.queue for task in self.tasks.values())
        return [*(sorted({*own, *(self.external.queues() if self.external else ())}) or ["default"]), *self.outboxes]

    @property
    def converter(self) -> cattrs.BaseConverter:
        return self.provider.settings.converter

    def codec(self, type_: object = None) -> Codec[Any]:
        return Codec(self.converter, type_)

    def register_schedules(self, ports: Ports) -> Procedure[ScheduleService]:
        scheduler = ScheduleService(ports, self.codec())
        for task in self.tasks.values():
            if task.schedule is not None:
                yield scheduler.register(task.schedule, self.codec())
        return scheduler
