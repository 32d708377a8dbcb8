"""A workflow's run, as the command and the dashboard describe it."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from alkstore_domain.jobs.job import STATE_OF, JobRow, Phase, read_wait
from alkstore_domain.units import Micros
from alkstore_domain.validation import MAX_DURATION
from alkstore_domain.workflows.steps import StepRow, joined

StepStatus: TypeAlias = Literal["done", "failed", "timed out", "waiting", "not ended"]
# A job's states, and "deleted" for a child that is gone without having succeeded.
CHILD_STATES = ("pending", "processing", "done", "dead", "deleted")


class UnreadSignal(NamedTuple):
    name: str
    sent_at: Micros
    payload: str


class RunRecord(NamedTuple):
    """A job, with all of its recorded calls and the first few signals that it has not received."""

    job: JobRow
    steps: Sequence[StepRow]
    signals: Sequence[UnreadSignal]


def is_waiting(job: JobRow, now: Micros) -> bool:
    """Past its deadline a job is ready, even if no claimer has woken it yet."""
    return job.waiting_for is not None and job.run_at > now


def waits_for_ever(job: JobRow) -> bool:
    """A wait with no deadline is scheduled as far ahead as a job can be, so its `run_at` means nothing."""
    return job.waiting_for is not None and job.run_at - job.created_at >= MAX_DURATION


def step_status(job: JobRow, step: StepRow) -> StepStatus:
    if step.ended_at is None:
        is_current = job.waiting_for is not None and read_wait(job.waiting_for).name == step.name
        return "waiting" if is_current else "not ended"
    if step.error is None:
        return "failed" if step.kind == "join" and any(each.failure for each in joined(step)) else "done"
    return "timed out" if step.kind != "step" and step.result is None else "failed"


def child_states(ids: Sequence[int], phases: Mapping[int, Phase], succeeded: set[int]) -> dict[int, str]:
    """A child's own row comes first, since it may have been requeued after its outcome was stored."""
    return {
        child: STATE_OF[phases[child]].value if child in phases else "done" if child in succeeded else "deleted"
        for child in ids
    }
