"""Workflows' steps, signals and children."""

import json
from collections.abc import Mapping, Sequence

from attrs import field, frozen

from alkstore_adapters.common.repositories.base import Repository, column, to_json
from alkstore_domain.jobs.job import JobRow, Wait, read_wait
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros
from alkstore_domain.workflows.steps import ChildOutcome, StepResult, StepRow
from alkstore_domain.workflows.waits import REJECTED, Signal


@frozen
class SqlWorkflows(Repository):
    # The job after which `next_owners` goes on.
    _cursor: list[int] = field(factory=lambda: [0], init=False)

    def require_primary(self) -> Op[None]:
        yield from ()

    def steps(self, job_id: int) -> Op[list[StepRow]]:
        return list(map(StepRow._make, (yield self._sql["steps_of_job"](id=job_id))))

    def step(self, job_id: int, number: int) -> Op[StepRow | None]:
        rows = yield self._sql["get_step"](id=job_id, number=number)
        return StepRow._make(rows[0]) if rows else None

    def spawns(self, job_id: int) -> Op[list[StepRow]]:
        return [StepRow._make(json.loads(row)) for row in column((yield self._sql["spawns_of_job"](id=job_id)))]

    def record(self, job: JobRow, step: StepRow, took: Micros | None = None) -> Op[bool]:
        query = self._sql["record_result"] if took is not None and step.error is None else self._sql["record_step"]
        return bool((yield query(id=job.id, token=job.token, took=took, **step._asdict())))

    def store_attempts(self, job: JobRow) -> Op[bool]:
        return bool((yield self._sql["set_attempts"](id=job.id, token=job.token, attempts=job.attempts)))

    def record_skip_locked(self, results: Sequence[StepResult]) -> Op[set[tuple[int, int]]]:
        rows = [
            {
                "id": job.id,
                "token": job.token,
                "number": step.number,
                "name": step.name,
                "occurrence": step.occurrence,
                "took": took,
                "result": step.result,
            }
            for job, step, took in results
        ]
        return set((yield self._sql["record_results"](steps=to_json(rows))))

    def store_attempts_skip_locked(self, jobs: Sequence[JobRow]) -> Op[set[int]]:
        locked = set((yield self._sql["lock_tokens"](ids=to_json([job.id for job in jobs]))))
        held = {job.id: job.attempts for job in jobs if (job.id, job.token) in locked}
        for attempts in set(held.values()):
            ids = [job_id for job_id in held if held[job_id] == attempts]
            yield self._sql["set_attempts_of_locked"](ids=to_json(ids), attempts=attempts)
        return set(held)

    def set_progress(self, job: JobRow) -> Op[None]:
        yield self._sql["set_progress"](id=job.id, token=job.token, progress=job.progress)

    def mark_fatal(self, job_id: int, number: int) -> Op[None]:
        yield self._sql["mark_step_fatal"](id=job_id, number=number)

    def forget(self, job_id: int, first: int | None) -> Op[None]:
        yield self._sql["forget_steps"](id=job_id, first=first)
        if first is not None:
            yield self._sql["unread_signals"](id=job_id, first=first)

    def delete(self, job_ids: Sequence[int]) -> Op[None]:
        sql, ids = self._sql, to_json(job_ids)
        for query in (sql["delete_steps"], sql["delete_signals"], sql["delete_outcomes"], sql["delete_awaited"]):
            yield query(ids=ids)

    def next_owners(self, limit: int) -> Op[list[int]]:
        owners = column((yield self._sql["next_owners"](after=self._cursor[0], n=limit)))
        self._cursor[0] = max(owners) if len(owners) == limit else 0
        return owners


class SqlWaits(Repository):
    def queues(self, job_ids: Sequence[int]) -> Op[dict[int, str]]:
        return dict(map(json.loads, column((yield self._sql["queues_of_jobs"](ids=to_json(job_ids))))))

    def live(self, job_ids: Sequence[int]) -> Op[list[int]]:
        return [job_id for job_id, is_live in (yield self._sql["are_jobs_live"](ids=to_json(job_ids))) if is_live]

    def waiting(self, job_ids: Sequence[int]) -> Op[dict[int, Wait]]:
        return {job_id: read_wait(wait) for job_id, wait in (yield self._sql["waits_of_jobs"](ids=to_json(job_ids)))}

    def send(self, job_id: int, name: str, key: str | None, payload: str) -> Op[None]:
        yield self._sql["insert_signal"](id=job_id, name=name, key=key, payload=payload)

    def next_signal(self, job_id: int, name: str) -> Op[Signal | None]:
        rows = yield self._sql["next_signal"](id=job_id, name=name)
        return Signal._make(rows[0]) if rows else None

    def mark_read(self, signal: Signal, step: StepRow) -> Op[None]:
        yield self._sql["mark_signal_read"](id=signal.id, number=step.number)

    def mark_rejected(self, job_id: int, step: StepRow) -> Op[None]:
        yield self._sql["mark_signal_rejected"](id=job_id, number=step.number, rejected=REJECTED)

    def store_outcomes(self, outcomes: Mapping[tuple[int, int], ChildOutcome]) -> Op[None]:
        rows = [{"parent_id": ids[0], "child_id": ids[1], **outcome._asdict()} for ids, outcome in outcomes.items()]
        yield self._sql["upsert_outcomes"](outcomes=to_json(rows))

    def outcomes(self, parent_id: int, first: int, last: int) -> Op[dict[int, ChildOutcome]]:
        rows = yield self._sql["outcomes_of_children"](id=parent_id, first=first, last=last)
        return {job_id: ChildOutcome(*row) for job_id, *row in rows}

    def await_children(self, parent_id: int, child_ids: Sequence[int]) -> Op[None]:
        yield self._sql["delete_awaited"](ids=to_json([parent_id]))
        yield self._sql["await_children"](id=parent_id, ids=to_json(child_ids))

    def first_live_child(self, parent_id: int) -> Op[int | None]:
        return next(iter(column((yield self._sql["first_live_child"](id=parent_id)))), None)

    def stop_awaiting(self, parent_id: int, below: int) -> Op[None]:
        yield self._sql["stop_awaiting"](id=parent_id, below=below)
