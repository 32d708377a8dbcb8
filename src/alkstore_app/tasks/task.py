"""A task, as its users hold it, and the handle of one of its jobs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import update_wrapper
from itertools import islice
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, cast

from alkstore_app.api.queue import AsyncQueue, Queue
from alkstore_app.services.jobs.enqueue import enqueue
from alkstore_app.services.workflows import runs
from alkstore_app.tasks.definition import TaskDefinition
from alkstore_app.tasks.registry import APPS_TX, Registry
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument, JobNotFound, Misuse
from alkstore_domain.jobs import options
from alkstore_domain.jobs.history import Attempt
from alkstore_domain.jobs.job import Job
from alkstore_domain.jobs.options import EnqueueOpts, NewJob
from alkstore_domain.units import Duration
from alkstore_domain.values.codec import Codec, each_payload
from alkstore_domain.workflows.steps import MAX_CHILDREN, Step

P = ParamSpec("P")
R = TypeVar("R")
Called = TypeVar("Called")


class TaskHandle(Generic[R]):
    """One job of a task. `id` is the job's id, and `R` is the type of its result."""

    __slots__ = ("_is_checked", "_registry", "_task", "id")

    def __init__(self, registry: Registry, task: TaskDefinition, job_id: int, is_checked: bool = True) -> None:
        self.id = job_id
        self._is_checked = is_checked  # whether the job is known to be of this task
        self._registry = registry
        self._task = task

    def job(self) -> Job[Any] | None:
        """The job as it is now, or `None` if it is gone."""
        return self._queue().get_job(self.id)

    async def ajob(self) -> Job[Any] | None:
        """The job as it is now, or `None` if it is gone."""
        return await self._aqueue().get_job(self.id)

    def history(self) -> list[Attempt]:
        """The job's attempts that failed or lapsed, oldest first: the first, and the latest 24."""
        return self._queue().history(self.id)

    async def ahistory(self) -> list[Attempt]:
        """The job's attempts that failed or lapsed, oldest first: the first, and the latest 24."""
        return await self._aqueue().history(self.id)

    def cancel(self, *, tx: object = APPS_TX) -> bool:
        """Delete the job if it is pending or running, and return whether it was."""
        return self._queue().cancel(self.id, tx=self._registry.tx(tx))

    async def acancel(self, *, tx: object = APPS_TX) -> bool:
        """Delete the job if it is pending or running, and return whether it was."""
        return await self._aqueue().cancel(self.id, tx=self._registry.tx(tx))

    def result(self, *, timeout: Duration | None = None) -> R:
        """Wait for the job's result. Raises `JobFailed`, `JobNotFound` or `Timeout`."""
        if not self._is_checked:
            self._check(self.job())
        return self._typed(self._queue().wait_result(self.id, timeout=timeout))

    async def aresult(self, *, timeout: Duration | None = None) -> R:
        """Wait for the job's result."""
        if not self._is_checked:
            self._check(await self.ajob())
        return self._typed(await self._aqueue().wait_result(self.id, timeout=timeout))

    def send(self, name: str, payload: object = None, *, key: str | None = None, tx: object = APPS_TX) -> bool:
        """Send the job a signal, and return whether it is still live. A repeated `key` adds nothing."""
        runtime = self._registry.provider.runtime()
        return runtime.run(
            runs.send(runtime.ports, runtime.codec(), self.id, name, payload, key), self._registry.tx(tx)
        )

    async def asend(self, name: str, payload: object = None, *, key: str | None = None, tx: object = APPS_TX) -> bool:
        """Send the job a signal, and return whether it is still live. A repeated `key` adds nothing."""
        runtime = self._registry.provider.async_runtime()
        return await runtime.run(
            runs.send(runtime.ports, runtime.codec(), self.id, name, payload, key), self._registry.tx(tx)
        )

    def steps(self) -> list[Step]:
        """The calls that the job has recorded, in order."""
        runtime = self._registry.provider.runtime()
        return runtime.run(runs.list_steps(runtime.ports, self.id))

    async def asteps(self) -> list[Step]:
        """The calls that the job has recorded, in order."""
        runtime = self._registry.provider.async_runtime()
        return await runtime.run(runs.list_steps(runtime.ports, self.id))

    def retry(self, *, from_step: str | None = None) -> bool:
        """Requeue a dead job. With `from_step`, also a done one, and forget that step and those after it."""
        runtime = self._registry.provider.runtime()
        return runtime.drive(runs.retry(runtime.ports, self._task.template.queue, self.id, from_step))

    async def aretry(self, *, from_step: str | None = None) -> bool:
        """Requeue a dead job. With `from_step`, also a done one, and forget that step and those after it."""
        runtime = self._registry.provider.async_runtime()
        return await runtime.drive(runs.retry(runtime.ports, self._task.template.queue, self.id, from_step))

    def __repr__(self) -> str:
        return f"TaskHandle({self._task.name!r}, id={self.id})"

    def _queue(self) -> Queue[Any]:
        return self._registry.provider.store().queue(self._task.template.queue)

    def _aqueue(self) -> AsyncQueue[Any]:
        return self._registry.provider.async_store().queue(self._task.template.queue)

    def _check(self, job: Job[Any] | None) -> None:
        name = None if job is None else job.task
        if name is not None and self._registry.find(name) is not self._task:
            raise JobNotFound(f"job {self.id} is of task {name!r}, not of task {self._task.name!r}")

    def _typed(self, result: Any) -> R:
        # An ack inside the handler may have given no result, whatever the function returns.
        codec = self._registry.codec(self._task.signature.result_type)
        return cast(R, None if result is None else unwrap(codec.restore(result)))


class Task(Generic[P, Called, R]):
    """A function that workers can run. Calling it gives `Called`, and its job's result is `R`."""

    def __init__(
        self, registry: Registry, task: TaskDefinition, tx: object = APPS_TX, opts: EnqueueOpts | None = None
    ) -> None:
        update_wrapper(self, task.function, updated=())
        self._registry = registry
        self._task = task
        self._tx = tx
        self._options = opts or {}
        self._template = unwrap(options.over_defaults(task.base, task.defaults, opts)) if opts else task.template

    @property
    def name(self) -> str:
        return self._task.name

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Called:
        """Run it here and now, with no job."""
        if _is_given(self._tx) or self._options:
            raise InvalidArgument(f"this would run task {self.name!r} here and now; after using(), call enqueue()")
        called: Called = self._task.function(*args, **kwargs)
        return called

    def using(self, *, tx: object = APPS_TX, **options: Unpack[EnqueueOpts]) -> "Task[P, Called, R]":
        """The same task, to be enqueued in this transaction or with these options.

        `tx=None` opts out of the app's transaction. It does not undo an earlier `using(tx=...)`.
        """
        keeps_tx = tx is APPS_TX or (tx is None and _is_given(self._tx))
        return Task(self._registry, self._task, self._tx if keeps_tx else tx, {**self._options, **options})

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        """Add a job that calls the task with these arguments."""
        return self._enqueue([unwrap(self._task.signature.encode_call(self._registry.converter, args, kwargs))])[0]

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        """Add a job that calls the task with these arguments."""
        payload = unwrap(self._task.signature.encode_call(self._registry.converter, args, kwargs))
        return (await self._aenqueue([payload]))[0]

    def enqueue_many(self, kwargs_list: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        """Add one job for each dict of arguments: all of them or none."""
        return self._enqueue(unwrap(self._task.signature.encode_calls(self._registry.converter, kwargs_list)))

    async def aenqueue_many(self, kwargs_list: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        """Add one job for each dict of arguments: all of them or none."""
        return await self._aenqueue(unwrap(self._task.signature.encode_calls(self._registry.converter, kwargs_list)))

    def handle(self, id: int) -> TaskHandle[R]:
        """The handle of a job that was enqueued earlier."""
        return TaskHandle(self._registry, self._task, unwrap(validation.integer("id", id)), is_checked=False)

    def __repr__(self) -> str:
        return f"Task({self.name!r})"

    def _enqueue(self, payloads: list[str]) -> list[TaskHandle[R]]:
        runtime, tx = self._registry.provider.runtime(), self._registry.tx(self._tx)
        if (tracer := self._registry.tracer) is None:
            return self._handles(runtime.run(enqueue(runtime.ports, self._new_jobs(payloads), tx), tx))
        with tracer.send(self._template_here(), len(payloads)) as (template, ids):
            ids += runtime.run(enqueue(runtime.ports, template.with_payloads(payloads), tx), tx)
        return self._handles(ids)

    async def _aenqueue(self, payloads: list[str]) -> list[TaskHandle[R]]:
        runtime, tx = self._registry.provider.async_runtime(), self._registry.tx(self._tx)
        if (tracer := self._registry.tracer) is None:
            return self._handles(await runtime.run(enqueue(runtime.ports, self._new_jobs(payloads), tx), tx))
        with tracer.send(self._template_here(), len(payloads)) as (template, ids):
            ids += await runtime.run(enqueue(runtime.ports, template.with_payloads(payloads), tx), tx)
        return self._handles(ids)

    def _new_jobs(self, payloads: list[str]) -> Sequence[NewJob]:
        return self._template_here().with_payloads(payloads)

    def _template_here(self) -> NewJob:
        inherited = self._registry.propagation.current()
        return unwrap(options.with_inherited_meta(self._template, inherited)) if inherited else self._template

    def _handles(self, ids: list[int]) -> list[TaskHandle[R]]:
        return [TaskHandle(self._registry, self._task, job_id) for job_id in ids]


def _is_given(tx: object) -> bool:
    return tx is not None and tx is not APPS_TX


def enqueue_payload(registry: Registry, task: TaskDefinition, opts: EnqueueOpts, payload: str) -> int:
    """For an external task, which encodes its own arguments."""
    return Task(registry, task, opts=opts)._enqueue([payload])[0].id  # noqa: SLF001


def as_children(task: Task[..., Any, Any]) -> tuple[NewJob, Callable[[Iterable[Mapping[str, Any]]], list[str]]]:
    """For `spawn`: the template of a task's jobs, and the way to encode their arguments."""
    definition, registry, tx = task._task, task._registry, task._tx  # noqa: SLF001
    if _is_given(tx):
        raise Misuse("spawn commits its children with its own record, so it takes no using(tx=...)")

    def encode(calls: Iterable[Mapping[str, Any]]) -> list[str]:
        enough_to_refuse = islice(each_payload(calls), MAX_CHILDREN + 1)
        return unwrap(definition.signature.encode_calls(registry.converter, enough_to_refuse))

    return task._template_here(), encode  # noqa: SLF001


def result_codec(handle: TaskHandle[R]) -> Codec[R]:
    return handle._registry.codec(handle._task.signature.result_type)  # noqa: SLF001
