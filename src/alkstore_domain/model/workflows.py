"""The model's commands on workflows. A call takes a `Stretch` and gives the next one."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from attrs import frozen
from returns.result import Failure, Success

from alkstore_domain.decisions import Decision
from alkstore_domain.errors import ClaimLost
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.model import storage
from alkstore_domain.model.jobs import EditJobs, Enqueue
from alkstore_domain.model.state import SentSignal, State
from alkstore_domain.units import Micros, When
from alkstore_domain.worker.outcomes import HandlerResult
from alkstore_domain.workflows import steps, waits
from alkstore_domain.workflows.steps import CallId, Kind, Spawned, StepRow
from alkstore_domain.workflows.waits import Signal


class Stretch(NamedTuple):
    """One run of a workflow's function, from the top, under one claim."""

    job: JobRow
    # Read at the first call, so it stays as it was if another worker takes the job.
    recorded: Mapping[CallId, StepRow] | None = None
    # The calls that have returned, or raised a recorded failure.
    calls: tuple[StepRow, ...] = ()
    # How it ends, once a call has decided that.
    outcome: HandlerResult | None = None


@frozen
class Call(ABC):
    name: str
    kind: ClassVar[Kind]

    @abstractmethod
    def make(self, state: State, job: JobRow, call: StepRow, now: Micros) -> tuple[State, StepRow] | HandlerResult:
        """The row to record and the call's other writes, or else how the stretch ends with nothing recorded."""


@frozen
class MakeCall:
    """Replay the call if it is recorded. Otherwise make it, which writes nothing unless the claim is still held."""

    stretch: Stretch
    call: Call

    def apply(self, state: State, now: Micros) -> tuple[State, Stretch]:
        job, recorded, calls, _ = self.stretch
        name, kind = self.call.name, self.call.kind
        if recorded is None:
            stored = state.run(job.id).in_order() if job.is_workflow else []
            recorded = {(row.name, row.occurrence): row for row in stored}
        occurrence = sum(earlier.name == name for earlier in calls)
        if isinstance(found := steps.find_call(recorded, (name, occurrence), kind), Failure):
            return state, Stretch(job, recorded, calls, HandlerResult("invalid", error=found.failure()))
        number = 1 + max((row.number for row in recorded.values()), default=0)
        row = found.unwrap() or StepRow(number, name, occurrence, kind)
        if row.ended_at is None:
            if isinstance(made := self.call.make(state, job, row, now), HandlerResult):
                return state, Stretch(job, recorded, calls, made)
            if (held := storage.held(state, job)) is None:
                return state, Stretch(job, recorded, calls, HandlerResult("raised", error=ClaimLost()))
            (state, row), job = made, steps.after_recording(job)
            run = state.run(job.id)
            state = state.with_run(job.id, run._replace(steps=run.steps.insert(row.number, row)))
            if (reset := steps.after_recording(held)) is not held:
                state = state.with_job(reset)
            recorded = {**recorded, (name, occurrence): row}
        if row.ended_at is None:
            return state, Stretch(job, recorded, calls, HandlerResult("waiting", wait=waits.suspension(row, now)))
        return state, Stretch(job, recorded, (*calls, row))


@frozen
class Step(Call):
    """Its function takes no time. It raises `error`, if there is one, or else returns `result`."""

    kind = "step"
    result: str | None = None
    error: Exception | None = None

    def make(self, state: State, job: JobRow, call: StepRow, now: Micros) -> tuple[State, StepRow] | HandlerResult:
        call = call._replace(started_at=now, ended_at=now)
        if self.error is None:
            return state, call._replace(result=self.result)
        if steps.is_last_try(job, self.error, None):
            return state, steps.failed(call, self.error)
        return HandlerResult("raised", error=self.error)


@frozen
class Spawn(Call):
    kind = "spawn"
    template: NewJob
    payloads: list[str]

    def make(self, state: State, job: JobRow, call: StepRow, now: Micros) -> tuple[State, StepRow] | HandlerResult:
        if isinstance(child := steps.check_children(job, self.template, len(self.payloads)), Failure):
            return HandlerResult("raised", error=child.failure())
        state, ids = Enqueue(child.unwrap().with_payloads(self.payloads)).apply(state, now)
        result = json.dumps(Spawned(self.template.queue, ids)._asdict())
        return state, call._replace(started_at=now, ended_at=now, result=result)


@frozen
class Sleep(Call):
    kind = "sleep"
    until: When

    def make(self, state: State, job: JobRow, call: StepRow, now: Micros) -> tuple[State, StepRow]:
        return state, waits.end_wait(_begun(state, job, call, self.until, now), None, now)


@frozen
class Receive(Call):
    kind = "receive"
    until: When | None
    decode: Callable[[str], Decision[object]] = Success

    def make(self, state: State, job: JobRow, call: StepRow, now: Micros) -> tuple[State, StepRow]:
        wait, run = _begun(state, job, call, self.until, now), state.run(job.id)
        if (signal := run.next_signal(self.name)) is None or not waits.accepts(wait, signal):
            return state, waits.end_wait(wait, None, now)
        wait, reader = waits.end_wait(wait, signal.payload, now), wait.number
        if isinstance(read := self.decode(signal.payload), Failure):
            wait, reader = waits.rejected(wait, read.failure()), waits.REJECTED
        signals = tuple(sent._replace(read_by=reader) if sent.signal == signal else sent for sent in run.signals)
        return state.with_run(job.id, run._replace(signals=signals)), wait


@frozen
class Join(Call):
    kind = "join"
    until: When | None
    children: Sequence[int]

    def make(self, state: State, job: JobRow, call: StepRow, now: Micros) -> tuple[State, StepRow]:
        wait, run = _begun(state, job, call, self.until, now), state.run(job.id)
        if live := tuple(sorted(filter(state.is_live, self.children))):
            return state.with_run(job.id, run._replace(awaited=live)), waits.end_wait(wait, None, now)
        return state, waits.end_wait(wait, json.dumps(list(map(run.outcomes.get, self.children))), now)


def _begun(state: State, job: JobRow, call: StepRow, until: When | None, now: Micros) -> StepRow:
    return state.run(job.id).steps.get(call.number) or waits.begin_wait(call, until, now)


@frozen
class Send:
    job_id: int
    name: str
    key: str | None
    payload: str

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        is_live, run = state.is_live(self.job_id), state.run(self.job_id)
        if not is_live or (self.key is not None and any(sent.key == self.key for sent in run.signals)):
            return state, is_live
        sent = SentSignal(self.name, self.key, Signal(len(run.signals), now, self.payload))
        return state.with_run(self.job_id, run._replace(signals=(*run.signals, sent))), True


@frozen
class RetryFrom:
    """For a job that has recorded a call of this name. The children of a forgotten spawn are cancelled."""

    job_id: int
    name: str

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        recorded = state.run(self.job_id).in_order()
        first = next(row.number for row in recorded if row.name == self.name)
        state, changed = EditJobs(state.jobs[self.job_id].queue, [self.job_id], transitions.rerun).apply(state, now)
        if not changed:
            return state, False
        for queue, ids in (steps.spawned(row) for row in recorded if row.kind == "spawn" and row.number >= first):
            state, _ = EditJobs(queue, ids, transitions.cancel).apply(state, now)
        return storage.forget(state, self.job_id, first), True
