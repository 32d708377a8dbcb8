"""A task, as its users hold it, and the handle of one of its jobs."""

from collections.abc import Iterable, Mapping
from functools import update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, cast

from alkstore_app.api.queue import AsyncQueue, Queue
from alkstore_app.services.jobs.queue import add_jobs, each_payload
from alkstore_app.tasks.definition import TaskDefinition
from alkstore_app.tasks.registry import Registry
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import CodecError, InvalidArgument, JobNotFound
from alkstore_domain.formulas import resolve_option
from alkstore_domain.jobs import options
from alkstore_domain.jobs.job import Job
from alkstore_domain.jobs.options import EnqueueOpts, NewJob
from alkstore_domain.units import Duration
from alkstore_domain.worker.outcomes import open_envelope

P = ParamSpec("P")
R = TypeVar("R")
Called = TypeVar("Called")


class TaskHandle(Generic[R]):
    """One job of a task. Each method has an async twin, prefixed `a`."""

    __slots__ = ("_is_checked", "_registry", "_task", "id")

    def __init__(self, registry: Registry, task: TaskDefinition, job_id: int, is_checked: bool = True) -> None:
        self.id = job_id
        self._is_checked = is_checked  # whether the job is known to be of this task
        self._registry = registry
        self._task = task

    def job(self) -> Job[Any] | None:
        return self._queue().get_job(self.id)

    async def ajob(self) -> Job[Any] | None:
        return await self._aqueue().get_job(self.id)

    def cancel(self) -> bool:
        """Delete the job if it is pending or running, and return whether it was."""
        return self._queue().cancel(self.id)

    async def acancel(self) -> bool:
        return await self._aqueue().cancel(self.id)

    def result(self, *, timeout: Duration | None = None) -> R:
        """Wait for the job to be done. Raises `JobFailed`, `JobNotFound` or `Timeout`."""
        if not self._is_checked:
            self._check(self.job())
        return self._typed(self._queue().wait_result(self.id, timeout=timeout))

    async def aresult(self, *, timeout: Duration | None = None) -> R:
        if not self._is_checked:
            self._check(await self.ajob())
        return self._typed(await self._aqueue().wait_result(self.id, timeout=timeout))

    def __repr__(self) -> str:
        return f"TaskHandle({self._task.name!r}, id={self.id})"

    def _queue(self) -> Queue[Any]:
        return self._registry.stores.blocking().queue(self._task.queue)

    def _aqueue(self) -> AsyncQueue[Any]:
        return self._registry.stores.for_this_loop().queue(self._task.queue)

    def _check(self, job: Job[Any] | None) -> None:
        try:
            name = None if job is None else unwrap(open_envelope(job.payload))[0]
        except CodecError:  # it names no task, so a worker makes it dead, and waiting reports that
            return
        if name is not None and self._registry.find(name) is not self._task:
            raise JobNotFound(f"job {self.id} is of task {name!r}, not of task {self._task.name!r}")

    def _typed(self, result: Any) -> R:
        # An ack inside the handler may have given no result, whatever the function returns.
        return cast(R, None if result is None else self._registry.codec(self._task.result_type).from_plain(result))


class Task(Generic[P, Called, R]):
    """A function that workers can run. Calling it gives `Called`, and its job's result is `R`."""

    def __init__(
        self, registry: Registry, task: TaskDefinition, tx: object = None, opts: EnqueueOpts | None = None
    ) -> None:
        update_wrapper(self, task.function, updated=())
        self._registry = registry
        self._task = task
        self._tx = tx
        self._options = opts or {}
        self._draft = self._resolve(task, opts) if opts else task.draft

    @property
    def name(self) -> str:
        return self._task.name

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Called:
        """Run it here and now, with no job."""
        if self._tx is not None or self._options:
            raise InvalidArgument(f"this would run task {self.name!r} here and now; after using(), call enqueue()")
        called: Called = self._task.function(*args, **kwargs)
        return called

    def using(self, *, tx: object = None, **options: Unpack[EnqueueOpts]) -> "Task[P, Called, R]":
        """The same task, to be enqueued in this transaction or with these options."""
        return Task(self._registry, self._task, self._tx if tx is None else tx, {**self._options, **options})

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        return self._add([self._encode(args, kwargs)])[0]

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        return (await self._aadd([self._encode(args, kwargs)]))[0]

    def enqueue_many(self, kwargs_list: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        """One job for each dict of arguments: all of them or none."""
        return self._add([self._encode((), kwargs) for kwargs in each_payload(kwargs_list)])

    async def aenqueue_many(self, kwargs_list: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        return await self._aadd([self._encode((), kwargs) for kwargs in each_payload(kwargs_list)])

    def handle(self, id: int) -> TaskHandle[R]:
        return TaskHandle(self._registry, self._task, validation.integer("id", id), is_checked=False)

    def __repr__(self) -> str:
        return f"Task({self.name!r})"

    @staticmethod
    def _resolve(task: TaskDefinition, opts: EnqueueOpts) -> NewJob:
        resolved: EnqueueOpts = {**opts, "priority": resolve_option(opts.get("priority"), task.priority, None)}
        return unwrap(options.draft(task.queue, task.stamps, **resolved))

    def _encode(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        return self._task.encode_call(self._registry.stores.settings.converter, args, kwargs)

    def _add(self, payloads: list[str]) -> list[TaskHandle[R]]:
        runtime = self._registry.stores.blocking()._runtime
        return self._handles(runtime.run(add_jobs(runtime.ports, self._draft, payloads), self._tx))

    async def _aadd(self, payloads: list[str]) -> list[TaskHandle[R]]:
        runtime = self._registry.stores.for_this_loop()._runtime
        return self._handles(await runtime.run(add_jobs(runtime.ports, self._draft, payloads), self._tx))

    def _handles(self, ids: list[int]) -> list[TaskHandle[R]]:
        return [TaskHandle(self._registry, self._task, job_id) for job_id in ids]
