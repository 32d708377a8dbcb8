"""One stretch of a workflow's run: it replays the recorded calls, and makes and records the new ones.

Each call is a procedure, so it is written once for sync and async tasks.
"""

import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn, TypeVar, cast

from attrs import define
from returns.result import Failure

from alkstore_app.execution.attempt import RETURNED_NOTHING, JobAttempt
from alkstore_app.execution.unawaited import Unawaited
from alkstore_app.runtime.deferred import asyncio
from alkstore_app.runtime.outage import retry_transient
from alkstore_app.runtime.procedures import Call, JoinBatch, Procedure
from alkstore_app.runtime.runtime import AsyncRuntime, BaseRuntime
from alkstore_app.services.workflows import recording
from alkstore_domain import validation
from alkstore_domain.decisions import Decision, unwrap
from alkstore_domain.errors import ClaimLost, CodecError, DatabaseError, Misuse, StepFailed
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros, When
from alkstore_domain.values.codec import Codec
from alkstore_domain.worker.outcomes import Fail, HandlerResult
from alkstore_domain.workflows import steps, waits
from alkstore_domain.workflows.steps import CallId, Kind, StepResult, StepRow

T = TypeVar("T")

# A larger result is written by itself, which bounds the size of a batch.
_MAX_BATCHED_BYTES = 4096


class Suspended(BaseException):
    """Ends this stretch of a workflow, which will be run again. Let it pass: catching it changes nothing."""


@define(eq=False)
class OpenStep:
    """A step whose function is running."""

    run: "Run"
    call: StepRow
    codec: Codec[Any]
    now: Callable[[], Micros]
    began: Micros
    has_checkpoint: bool = False

    def took(self) -> Micros:
        return max(0, self.now() - self.began)


_open_step: ContextVar[OpenStep] = ContextVar("alkstore_step")


class Run:
    def __init__(self, attempt: JobAttempt, retry_on: tuple[type[BaseException], ...] | None) -> None:
        # How this stretch ends, once that is decided. It holds even if the task swallows `Suspended`.
        self.outcome: HandlerResult | None = None
        self.unawaited = Unawaited()
        self._attempt = attempt
        self._retry_on = retry_on
        self._recorded: dict[CallId, StepRow] | None = None if attempt.row.is_workflow else {}
        self._occurrences: Counter[str] = Counter()
        self._numbers = itertools.count(1)
        self._under_way: list[StepRow] = []
        self._children: set[int] = set()
        # How many attempts each step that has failed in this stretch had, by its number.
        self._failed_after: dict[int | None, int] = {}
        self._parallel_steps: set[asyncio.Future[None]] = set()

    @property
    def open_step(self) -> OpenStep:
        if (step := _open_step.get(None)) is None or step.run is not self:
            raise Misuse("this works only inside a step; call it from the function that you give to step()")
        return step

    def check_may_ack(self) -> None:
        if self._under_way:
            call = self._under_way[0]
            raise Misuse(
                f"ack() during {call.kind} {call.name!r} would end the job there, and skip the rest of the task;"
                " to commit a step with your rows, write checkpoint(result, tx=tx)"
            )
        self._check_awaited()

    def close(self, error: BaseException | None) -> HandlerResult | None:
        """For when the handler has ended. Returns the outcome, if that is already decided."""
        decided = self.outcome
        # Calls from a task that the handler has left running must record nothing more.
        self.outcome = decided or RETURNED_NOTHING
        if decided is None and error is None and (problem := self.unawaited.forgotten(is_over=True)):
            decided = HandlerResult("invalid", error=Misuse(problem))
        self.unawaited.clear()
        cause = error.__cause__ if isinstance(error, Fail) else error
        if decided is None and isinstance(cause, StepFailed) and cause.step_number in self._failed_after:
            # Recording the failure reset the count, for the sake of a compensation. A dead job shows the step's own.
            self._attempt.row = self._attempt.row._replace(attempts=self._failed_after[cause.step_number])
        return decided

    def step_key(self) -> str:
        call = self.open_step.call
        return steps.step_key(self._attempt.row, (call.name, call.occurrence))

    def step(self, runtime: BaseRuntime, name: str, codec: Codec[T], function: Callable[[], object]) -> Procedure[T]:
        call, cause = (yield from self._begin(runtime.ports, name, "step")), None
        try:
            if call.ended_at is None:
                call, cause = yield from self._call(runtime, call, codec, function)
        finally:
            self._finish(call)
        if call.error is not None:
            raise steps.failure(call) from cause
        return cast(T, None) if call.result is None else self._load(codec, call)

    @asynccontextmanager
    async def beside_other_steps(self) -> AsyncIterator[None]:
        """A step that fails under `gather` lets the others finish, or they would go on with no claim and run twice."""
        self._parallel_steps.add(finished := asyncio.get_running_loop().create_future())
        try:
            try:
                yield
            finally:
                self._parallel_steps.remove(finished)
                finished.set_result(None)
        except (Suspended, StepFailed):
            if self._parallel_steps:
                await asyncio.wait(self._parallel_steps)
            raise

    def checkpoint(self, ports: Ports, result: object) -> Op[None]:
        step = self.open_step
        if result is None and isinstance(step.codec.encode(None), Failure):
            raise Misuse(
                f"step {step.call.name!r} returns what its checkpoint is given, and its type does not allow None;"
                " write checkpoint(result, tx=tx)"
            )
        text = None if result is None else unwrap(step.codec.encode(result))
        step.has_checkpoint = True
        return self._checkpoint(ports, step.call._replace(result=text), step.took())

    def _checkpoint(self, ports: Ports, call: StepRow, took: Micros) -> Op[None]:
        with self._noting_lost_claim():
            yield from recording.record(ports, self._attempt.row, call, took)

    def wait(
        self,
        runtime: BaseRuntime,
        name: str,
        kind: Kind,
        until: When | None,
        child_ids: Sequence[int] = (),
        decode: Callable[[str], Decision[object]] | None = None,
    ) -> Procedure[StepRow]:
        """Returns only once the wait is over. A new signal that `decode` refuses is recorded as the wait's failure."""
        if strangers := set(child_ids) - self._children:
            raise Misuse(f"job {min(strangers)} is not a child of this run; join takes the handles that spawn returned")
        ports = runtime.ports
        call = yield from self._begin(ports, name, kind)
        try:
            if call.ended_at is None:
                if isinstance(runtime, AsyncRuntime):  # other tasks get a turn, so that an overlap shows first
                    yield Call(partial(asyncio.sleep, 0))
                self._check_not_ended()
                call, now = yield from self._write(lambda job: recording.check_wait(ports, job, call, until, child_ids))
                if call.ended_at is None:
                    self._end(HandlerResult("waiting", wait=waits.suspension(call, now)))
                if decode is not None and call.result is not None and isinstance(read := decode(call.result), Failure):
                    rejected = waits.rejected(call, read.failure())
                    call = yield from self._write(lambda job: recording.reject_signal(ports, job, rejected))
        finally:
            self._finish(call)
        return call

    def spawn(
        self, ports: Ports, name: str, template: NewJob, payloads: Callable[[], list[str]]
    ) -> Procedure[list[int]]:
        call = yield from self._begin(ports, name, "spawn")
        try:
            if call.ended_at is None:
                texts = payloads()
                child = unwrap(steps.check_children(self._attempt.row, template, len(texts)))
                if self._attempt.tracer is None:
                    call = yield from self._add_children(ports, call, child, texts)
                else:
                    with self._attempt.tracer.send(child, len(texts)) as sending:
                        call = yield from self._add_children(ports, call, sending.template, texts)
                        sending.ids.extend(steps.spawned(call).ids)
        finally:
            self._finish(call)
        ids = steps.spawned(call).ids
        self._children.update(ids)
        return ids

    def _add_children(self, ports: Ports, call: StepRow, template: NewJob, payloads: list[str]) -> Procedure[StepRow]:
        children = template.with_payloads(payloads)
        return self._write(lambda job: recording.spawn(ports, job, call, template.queue, children))

    def _begin(self, ports: Ports, name: str, kind: Kind) -> Procedure[StepRow]:
        """What was recorded for this call, or else a new row."""
        name = unwrap(validation.name(f"the name of a {kind}", name))
        self._check_may_call(name, kind)
        occurrence = self._occurrences[name]
        self._occurrences[name] += 1
        self._under_way.append(call := StepRow(0, name, occurrence, kind))
        try:
            if self._recorded is None:
                rows = yield from self._retrying(lambda: recording.load(ports, self._attempt.row))
                if self._recorded is None:  # unless a step that runs beside this one came first
                    self._recorded = {(row.name, row.occurrence): row for row in rows}
                    self._numbers = itertools.count(max((row.number for row in rows), default=0) + 1)
            found = steps.find_call(self._recorded, (name, occurrence), kind)
            if isinstance(found, Failure):
                self._end(HandlerResult("invalid", error=found.failure()))
        except BaseException:
            self._finish(call)
            raise
        if (row := found.unwrap()) is None:
            row = self._recorded[name, occurrence] = call._replace(number=next(self._numbers))
        return row

    def _check_may_call(self, name: str, kind: Kind) -> None:
        if (outer := _open_step.get(None)) is not None and outer.run is self:
            raise Misuse(
                f"{kind} {name!r} is inside step {outer.call.name!r}, so a replay would skip it;"
                " call it from the task itself"
            )
        self._check_not_ended()
        if self._attempt.acked:
            self._refuse(f"{kind} {name!r} comes after ack(), which ends the run, so it was not made; call ack() last")
        self._check_awaited()
        for other in self._under_way:
            if {kind, other.kind} - {"step", "spawn"}:
                self._refuse(
                    f"{kind} {name!r} overlaps {other.kind} {other.name!r}, but a wait stops the whole run;"
                    " await them one after the other, or use spawn and join for parallel work"
                )

    def _check_awaited(self) -> None:
        if (problem := self.unawaited.forgotten()) is not None:
            self._refuse(problem)

    def _check_not_ended(self) -> None:
        if self.outcome is not None:
            raise Suspended

    def _finish(self, call: StepRow) -> None:
        self._under_way.remove(StepRow(0, call.name, call.occurrence, call.kind))

    def _call(
        self, runtime: BaseRuntime, call: StepRow, codec: Codec[Any], function: Callable[[], object]
    ) -> Procedure[tuple[StepRow, Exception | None]]:
        attempt, ports = self._attempt, runtime.ports
        if attempt.stop_requested or attempt.is_overdue():  # between two steps is the best place to stop
            self._end(HandlerResult("interrupted"))
        step, value, error = OpenStep(self, call, codec, runtime.local_micros, runtime.local_micros()), None, None
        token = _open_step.set(step)
        try:
            if attempt.tracer is None:
                value = yield Call(function)
            else:
                with attempt.tracer.step(call.name):
                    value = yield Call(function)
        except Misuse:
            raise
        except ClaimLost as lost:
            self.outcome = self.outcome or HandlerResult("raised", error=lost)
            raise
        except Exception as raised:
            error = raised
        finally:
            _open_step.reset(token)
        if step.has_checkpoint and (
            stored := (yield from self._retrying(partial(ports.workflows.step, attempt.row.id, call.number)))
        ):
            attempt.row = steps.after_recording(attempt.row)
            if error is None or steps.is_last_try(attempt.row, error, self._retry_on):
                return stored, None
        if attempt.stop_observed:  # the function may have given up halfway, so its outcome is not the step's
            self._end(HandlerResult("interrupted"))
        if error is None and step.has_checkpoint:
            # Its effects are missing. And if its transaction is still open, a write of ours would wait for ever.
            self._refuse(
                f"step {call.name!r} returned, but its checkpoint is not committed;"
                " commit that transaction inside the step, or raise an exception to try the step again"
            )
        if error is None:
            call = call._replace(result=self._encode(codec, call, value))
            result = StepResult(attempt.row, call, step.took())
            if len(call.result or "") <= _MAX_BATCHED_BYTES and (yield JoinBatch(recording.record_batch, result)):
                attempt.row = steps.after_recording(attempt.row)
                return call, None
        elif self.outcome is None and steps.is_last_try(attempt.row, error, self._retry_on):
            call, self._failed_after[call.number] = steps.failed(call, error), attempt.row.attempts
        else:
            self._end(HandlerResult("raised", error=error))
        return (yield from self._write(lambda job: recording.record(ports, job, call, step.took()))), error

    def _encode(self, codec: Codec[Any], call: StepRow, value: object) -> str | None:
        if value is None:
            return None
        if isinstance(text := codec.encode(value), Failure):
            advice = "annotate its function's return type" if codec.type is None else "return what it is annotated with"
            error = CodecError(f"step {call.name!r} ran, but its result cannot be stored: {text.failure()}; {advice}")
            self._end(HandlerResult("invalid", error=error))
        return text.unwrap()

    def _load(self, codec: Codec[T], call: StepRow) -> T:
        if isinstance(value := codec.decode(call.result or ""), Failure):
            problem = f"what step {call.name!r} recorded no longer fits its return type: {value.failure()}"
            error = CodecError(f"{problem}; give the step a new name")
            self._end(HandlerResult("invalid", error=error))
        return value.unwrap()

    def _write(self, op: Callable[[JobRow], Op[T]]) -> Procedure[T]:
        attempt = self._attempt
        written = yield from self._retrying(lambda: op(attempt.row))
        attempt.row = steps.after_recording(attempt.row)
        return written

    def _retrying(self, op: Callable[[], Op[T]]) -> Procedure[T]:
        """Waits an outage out. Any other failure of ours ends the stretch, so that the task cannot catch it."""
        try:
            with self._noting_lost_claim():
                return (yield from retry_transient(f"job {self._attempt.row.id}", partial(_once, op), self))
        except DatabaseError as error:
            self._end(HandlerResult("raised", error=error))

    @contextmanager
    def _noting_lost_claim(self) -> Iterator[None]:
        """So that a task which catches `ClaimLost` starts no further step, such as a compensation."""
        try:
            yield
        except ClaimLost:
            self.outcome = self.outcome or HandlerResult("interrupted")
            raise

    def is_set(self) -> bool:
        """As a `Stop`: whether to give up waiting for the database."""
        return self._attempt.stop_requested or self._attempt.is_overdue()

    def _refuse(self, problem: str) -> NoReturn:
        self._end(HandlerResult("invalid", error=Misuse(problem)))

    def _end(self, outcome: HandlerResult) -> NoReturn:
        self.outcome = self.outcome or outcome
        raise Suspended


def _once(op: Callable[[], Op[T]]) -> Procedure[T]:
    return cast(T, (yield op()))
