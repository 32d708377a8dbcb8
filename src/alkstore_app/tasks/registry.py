"""Everything that an app knows: its handlers, its hooks and where its database is."""

from typing import Any

import cattrs
from attrs import Factory, define

from alkstore_app.execution.attempt import Hook
from alkstore_app.runtime.procedures import Procedure
from alkstore_app.services.schedules import ScheduleService
from alkstore_app.tasks.definition import ConsumerDefinition, TaskDefinition
from alkstore_app.tasks.provider import StoreProvider
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.ports.engine import Ports
from alkstore_domain.values.codec import Codec


@define
class Registry:
    provider: StoreProvider
    lifespan: Hook | None
    around: Hook | None
    tasks: dict[str, TaskDefinition] = Factory(dict)
    consumers: dict[tuple[str, str], ConsumerDefinition] = Factory(dict)
    # An alias that two tasks share finds neither.
    _by_alias: dict[str, TaskDefinition | None] = Factory(dict)

    def add_task(self, task: TaskDefinition) -> None:
        if self.tasks.setdefault(task.name, task) is not task:
            raise InvalidArgument(f"there is already a task named {task.name!r}; give one of them another name=")
        for alias in task.aliases:
            self._by_alias[alias] = None if alias in self._by_alias else task

    def find(self, name: str) -> TaskDefinition | None:
        """The task that runs a job of this name."""
        return self.tasks.get(name) or self._by_alias.get(name)

    def names(self) -> list[str]:
        """Every name that `find` knows."""
        return sorted(filter(self.find, {*self.tasks, *self._by_alias}))

    def add_consumer(self, consumer: ConsumerDefinition) -> None:
        if self.consumers.setdefault((consumer.stream, consumer.name), consumer) is not consumer:
            raise InvalidArgument(f"stream {consumer.stream!r} already has a consumer named {consumer.name!r}")

    def queues(self) -> list[str]:
        return sorted({task.template.queue for task in self.tasks.values()}) or ["default"]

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
