"""The calls with which a task becomes a workflow. `CurrentJob` has them."""

import inspect
import weakref
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial, wraps
from typing import Any, Literal, ParamSpec, TypeVar, cast, overload

from alkstore_app.execution.attempt import BaseAttempt, JobAttempt
from alkstore_app.execution.run import Run
from alkstore_app.runtime.deferred import asyncio
from alkstore_app.runtime.procedures import Procedure
from alkstore_app.runtime.runtime import BaseRuntime, Runtime
from alkstore_app.tasks.registry import Registry
from alkstore_app.tasks.task import Task, TaskHandle, as_children, result_codec
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import JobFailed, Misuse, PayloadTooLarge
from alkstore_domain.jobs.job import Job
from alkstore_domain.ports.engine import Ports
from alkstore_domain.units import Duration, When
from alkstore_domain.values import annotations
from alkstore_domain.values.codec import Codec
from alkstore_domain.values.signature import annotated_type
from alkstore_domain.workflows import steps, waits
from alkstore_domain.workflows.steps import StepRow

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Coroutine[Any, Any, Any]])

_MAX_PROGRESS_BYTES = 8 * 1024

_result_codecs: weakref.WeakKeyDictionary[Callable[..., Any], Codec[Any]] = weakref.WeakKeyDictionary()


def _must_be_awaited(method: F) -> F:
    """Tells the run of the coroutine as soon as it is made, since one that is never awaited runs none of its code."""
    is_wait = method.__name__ not in ("astep", "aspawn")

    @wraps(method)
    def call(self: "WorkflowCalls", /, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, Any]:
        run, coroutine = self._run(), method(self, *args, **kwargs)
        run.unawaited.add(f"{method.__name__}({args[0] if args else kwargs['name']!r})", coroutine, is_wait=is_wait)
        return coroutine

    return cast(F, call)


class WorkflowCalls:
    def __init__(self, attempt: BaseAttempt, registry: Registry) -> None:
        self._attempt = attempt
        self._registry = registry

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `function` and record its result, or on a replay return what was recorded. Raises `StepFailed`."""

        def call() -> T:
            if inspect.iscoroutine(value := function(*args, **kwargs)):
                value.close()
                raise Misuse(f"the function of step {name!r} is async; in an async task, write await job.astep(...)")
            return value

        runtime = self._runtime("step")
        codec: Codec[T] = self._result_codec(function)
        return runtime.drive(self._run().step(runtime, name, codec, call))

    @overload
    async def astep(
        self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def astep(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @_must_be_awaited
    async def astep(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`step`, for an async task. A function that is not async runs on a thread."""

        async def call() -> object:
            bound = partial(function, *args, **kwargs)
            value = bound() if inspect.iscoroutinefunction(function) else await self._registry.to_thread(bound)
            return await value if inspect.isawaitable(value) else value

        runtime, run = self._registry.provider.async_runtime(), self._run()
        async with run.beside_other_steps():
            return await runtime.drive(run.step(runtime, name, self._result_codec(function), call))

    def checkpoint(self, result: object = None, *, tx: object) -> None:
        """Inside a step: record it, with this result, in your transaction. Its effects then happen exactly once.

        Raises `ClaimLost` if the job is no longer this worker's. Let that roll the transaction back.
        """
        runtime = self._registry.provider.runtime()
        runtime.run(self._run().checkpoint(runtime.ports, result), tx)

    async def acheckpoint(self, result: object = None, *, tx: object) -> None:
        """`checkpoint`, for an async transaction."""
        runtime = self._registry.provider.async_runtime()
        await runtime.run(self._run().checkpoint(runtime.ports, result), tx)

    @property
    def step_key(self) -> str:
        """Inside a step: a string that is the same on each try of it, for another system's idempotency key."""
        return self._run().step_key()

    def sleep(self, name: str, until: Duration | datetime, /) -> None:
        """Go on after this long, or at this instant. Meanwhile the job holds no thread, slot or claim."""
        runtime = self._runtime("sleep")
        runtime.drive(self._sleep(runtime, name, until))

    @_must_be_awaited
    async def asleep(self, name: str, until: Duration | datetime, /) -> None:
        """`sleep`, for an async task."""
        runtime = self._registry.provider.async_runtime()
        await runtime.drive(self._sleep(runtime, name, until))

    @overload
    def receive(self, name: str, *, type: type[T], timeout: Duration | None = None) -> T: ...
    @overload
    def receive(self, name: str, *, type: object = None, timeout: Duration | None = None) -> Any: ...
    def receive(self, name: str, *, type: object = None, timeout: Duration | None = None) -> Any:
        """The payload of the oldest unread signal of this name, once there is one.

        Raises `Timeout`, or `StepFailed` if the payload is not of this `type`.
        """
        runtime = self._runtime("receive")
        return runtime.drive(self._receive(runtime, name, type, timeout))

    @overload
    async def areceive(self, name: str, *, type: type[T], timeout: Duration | None = None) -> T: ...
    @overload
    async def areceive(self, name: str, *, type: object = None, timeout: Duration | None = None) -> Any: ...
    @_must_be_awaited
    async def areceive(self, name: str, *, type: object = None, timeout: Duration | None = None) -> Any:
        """`receive`, for an async task."""
        runtime = self._registry.provider.async_runtime()
        return await runtime.drive(self._receive(runtime, name, type, timeout))

    def spawn(
        self, name: str, task: Task[..., Any, R], kwargs_list: Iterable[Mapping[str, Any]]
    ) -> list[TaskHandle[R]]:
        """Enqueue one child for each dict of arguments, exactly once. `task` may be `task.using(...)`."""
        runtime = self._runtime("spawn")
        return runtime.drive(self._spawn(runtime.ports, name, task, kwargs_list))

    @_must_be_awaited
    async def aspawn(
        self, name: str, task: Task[..., Any, R], kwargs_list: Iterable[Mapping[str, Any]]
    ) -> list[TaskHandle[R]]:
        """`spawn`, for an async task."""
        runtime = self._registry.provider.async_runtime()
        return await runtime.drive(self._spawn(runtime.ports, name, task, kwargs_list))

    @overload
    def join(
        self,
        name: str,
        handles: Iterable[TaskHandle[R]],
        *,
        timeout: Duration | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[R]: ...
    @overload
    def join(
        self, name: str, handles: Iterable[TaskHandle[R]], *, timeout: Duration | None = None, return_exceptions: bool
    ) -> list[R | JobFailed]: ...
    def join(
        self,
        name: str,
        handles: Iterable[TaskHandle[R]],
        *,
        timeout: Duration | None = None,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """Wait for all of these children, and return their results in order. Raises `JobFailed` or `Timeout`."""
        runtime = self._runtime("join")
        return runtime.drive(self._join(runtime, name, _listed(handles), timeout, return_exceptions))

    @overload
    async def ajoin(
        self,
        name: str,
        handles: Iterable[TaskHandle[R]],
        *,
        timeout: Duration | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[R]: ...
    @overload
    async def ajoin(
        self, name: str, handles: Iterable[TaskHandle[R]], *, timeout: Duration | None = None, return_exceptions: bool
    ) -> list[R | JobFailed]: ...
    @_must_be_awaited
    async def ajoin(
        self,
        name: str,
        handles: Iterable[TaskHandle[R]],
        *,
        timeout: Duration | None = None,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """`join`, for an async task."""
        runtime = self._registry.provider.async_runtime()
        return await runtime.drive(self._join(runtime, name, _listed(handles), timeout, return_exceptions))

    def progress(self, value: object) -> None:
        """Publish a small JSON value as `Job.progress`. It never blocks, and quick calls are written as one."""
        if not isinstance(attempt := self._attempt, JobAttempt):
            raise Misuse("progress() works only in a task")
        if len(text := unwrap(self._registry.codec().encode(value))) > _MAX_PROGRESS_BYTES:
            raise PayloadTooLarge(f"progress must be at most {_MAX_PROGRESS_BYTES} bytes encoded, not {len(text)}")
        attempt.set_progress(text)

    def _run(self) -> Run:
        if not isinstance(attempt := self._attempt, Replayable):
            raise Misuse("steps and waits work only in a task; from a consumer or an outbox, enqueue one")
        return attempt.run()

    def _runtime(self, call: str) -> Runtime:
        if self._attempt.is_async:
            with suppress(RuntimeError):  # on another thread, an async task may block
                asyncio.get_running_loop()
                raise Misuse(f"{call}() would block the event loop; in an async task, write await job.a{call}(...)")
        return self._registry.provider.runtime()

    def _result_codec(self, function: Callable[..., Any]) -> Codec[Any]:
        if not callable(function):
            raise Misuse(
                "step() takes the function and then its arguments: step(name, function, argument); do not call it"
            )
        plain = getattr(function, "__func__", function)
        if not inspect.isfunction(plain):
            return self._registry.codec(_result_type(function))
        if (codec := _result_codecs.get(plain)) is None or codec.converter is not self._registry.converter:
            codec = _result_codecs[plain] = self._registry.codec(_result_type(plain))
        return codec

    def _sleep(self, runtime: BaseRuntime, name: str, until: Duration | datetime) -> Procedure[StepRow]:
        check = validation.instant if isinstance(until, datetime) else validation.duration
        when = When(unwrap(check(f"the time of sleep {name!r}", until)), from_now=not isinstance(until, datetime))
        return self._run().wait(runtime, name, "sleep", when)

    def _receive(self, runtime: BaseRuntime, name: str, type_: object, timeout: Duration | None) -> Procedure[Any]:
        decode = self._registry.codec(type_).decode
        wait = yield from self._run().wait(runtime, name, "receive", _deadline(timeout), decode=decode)
        if wait.result is None:
            raise waits.timed_out(wait)
        if wait.error is not None:
            raise steps.failure(wait)
        return unwrap(decode(wait.result).alt(lambda error: steps.failure(waits.rejected(wait, error))))

    def _spawn(
        self, ports: Ports, name: str, task: Task[..., Any, R], kwargs_list: Iterable[Mapping[str, Any]]
    ) -> Procedure[list[TaskHandle[R]]]:
        if not isinstance(task, Task):
            raise Misuse("spawn takes a task and a list of dicts of arguments: spawn(name, task, [{...}, ...])")
        if isinstance(kwargs_list, str | bytes | Mapping) or not isinstance(kwargs_list, Iterable):
            raise Misuse(
                f"kwargs_list must be a list with a dict for each child, not {type(kwargs_list).__name__};"
                " for one child, write [{...}]"
            )
        template, encode = as_children(task)
        return list(
            map(task.handle, (yield from self._run().spawn(ports, name, template, partial(encode, kwargs_list))))
        )

    def _join(
        self,
        runtime: BaseRuntime,
        name: str,
        handles: list[TaskHandle[Any]],
        timeout: Duration | None,
        return_exceptions: bool,
    ) -> Procedure[list[Any]]:
        if not all(isinstance(handle, TaskHandle) for handle in handles):
            raise Misuse("join takes the handles that spawn returned, in one flat list")
        wait = yield from self._run().wait(runtime, name, "join", _deadline(timeout), [handle.id for handle in handles])
        if wait.result is None:
            raise waits.timed_out(wait)
        if len(outcomes := steps.joined(wait)) != len(handles):
            raise Misuse(
                f"join {name!r} was recorded with {len(outcomes)} children, not {len(handles)}; give it a new name"
            )
        results: list[Any] = []
        for handle, outcome in zip(handles, outcomes, strict=True):
            if outcome.failure is None:
                results.append(None if outcome.result is None else result_codec(handle).load(outcome.result))
                continue
            results.append(failure := JobFailed(Job(waits.failed_child(handle.id, outcome), self._registry.codec())))
            if not return_exceptions:
                failure.step_number = wait.number
                raise failure
        return results


class Replayable(JobAttempt):
    """An attempt that can be a workflow's."""

    @abstractmethod
    def run(self) -> Run: ...


def _listed(handles: Iterable[TaskHandle[R]]) -> list[TaskHandle[R]]:
    if not isinstance(handles, Iterable):
        raise Misuse(f"join takes a list of handles, not {type(handles).__name__}; for one child, write [handle]")
    return list(handles)


def _deadline(timeout: Duration | None) -> When | None:
    return None if timeout is None else When(unwrap(validation.duration("timeout", timeout)), from_now=True)


def _result_type(function: Callable[..., Any]) -> Any:
    if inspect.isclass(function):
        return function
    while isinstance(function, partial):
        function = function.func
    try:
        return annotated_type(function, annotations.signature(function).return_annotation)
    except ValueError:  # some built-in functions have no signature
        return None
