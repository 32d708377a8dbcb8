"""Counting, listing and grouping the jobs that match a filter."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from attrs import evolve

from alkstore_app.runtime.procedures import Procedure
from alkstore_app.services.jobs.scan import READ_JOBS, Scan
from alkstore_domain.jobs.job import Job, JobRow, JobState
from alkstore_domain.jobs.preview import preview
from alkstore_domain.jobs.search import JobFilter
from alkstore_domain.ports.engine import Ports
from alkstore_domain.values.codec import Codec


class SearchPage(NamedTuple):
    """`jobs` are previews, newest first. To go on in the same direction, pass `cursor` as `before` or as `after`."""

    jobs: list[Job[Any]]
    cursor: int | None
    looked_at: int

    @property
    def reached_end(self) -> bool:
        return self.cursor is None


class Tally(NamedTuple):
    """Unless it is `complete`, time ran out, and there may be more."""

    jobs: int
    complete: bool


class DeadGroup(NamedTuple):
    """`filter` matches this group's jobs and no others. `newest` is a preview."""

    queue: str
    task: str | None
    error_type: str | None
    jobs: int
    filter: JobFilter
    newest: JobRow


class DeadGroups(NamedTuple):
    """The largest group is first. Unless it is `complete`, time ran out, and only the newest jobs were counted."""

    groups: list[DeadGroup]
    complete: bool


def read_page(scan: Scan, codec: Codec[Any], limit: int, budget_s: float) -> Procedure[SearchPage]:
    """It looks for one job more than it returns, to learn whether there is another page."""
    deadline = time.monotonic() + budget_s
    rows: list[JobRow] = []
    while not scan.finished and len(rows) <= limit:
        rows += map(preview, map(scan.wanted.visible, (yield from scan.step(min(limit + 1, READ_JOBS)))))
        if time.monotonic() >= deadline:
            break
    cursor = rows[limit - 1].id if len(rows) > limit else None if scan.finished else scan.position
    jobs = [Job(row, codec) for row in sorted(rows[:limit], key=lambda row: -row.id)]
    return SearchPage(jobs, cursor, scan.looked_at)


def count(scan: Scan, budget_s: float, only: Callable[[JobRow], bool] = lambda _: True) -> Procedure[Tally]:
    counts = yield from _count_by(only, scan, budget_s)
    return Tally(counts[True], scan.finished)


def dead_groups(ports: Ports, wanted: JobFilter, budget_s: float) -> Procedure[DeadGroups]:
    dead = evolve(wanted, state=JobState.DEAD)
    scan = Scan(ports, dead)
    newest: dict[object, JobRow] = {}

    def group_of(row: JobRow) -> object:
        if (group := (row.queue, row.task_name, row.error_type)) not in newest:
            newest[group] = preview(wanted.visible(row))
        return group

    counts = yield from _count_by(group_of, scan, budget_s)
    groups = []
    for (queue, task, error_type), jobs in counts.most_common():
        of_task = evolve(dead, queue=queue, task=task, without_task=task is None)
        of_group = evolve(of_task, error_type=error_type, without_error_type=error_type is None)
        groups.append(DeadGroup(queue, task, error_type, jobs, of_group, newest[queue, task, error_type]))
    return DeadGroups(groups, scan.finished)


def _count_by(key: Callable[[JobRow], Any], scan: Scan, budget_s: float) -> Procedure[Counter[Any]]:
    deadline = time.monotonic() + budget_s
    counts: Counter[Any] = Counter()
    while not scan.finished:
        counts.update(map(key, (yield from scan.step())))
        if time.monotonic() >= deadline:
            break
    return counts
