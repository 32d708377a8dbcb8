"""Schedules."""

import json
from typing import Any

from alkstore_adapters.common.columns import SCHEDULE_FIELDS, SCHEDULE_JOB_FIELDS
from alkstore_adapters.common.queries import Params
from alkstore_adapters.common.repositories.base import Repository, to_json
from alkstore_domain.jobs.envelope import task_of
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.ports.runner import Op
from alkstore_domain.schedules import ScheduleRow
from alkstore_domain.units import Micros


class SqlSchedules(Repository):
    def all(self) -> Op[list[ScheduleRow]]:
        return list(map(_schedule, (yield self._sql["all_schedules"]())))

    def page(self, after_name: str, limit: int) -> Op[list[ScheduleRow]]:
        return list(map(_schedule, (yield self._sql["page_of_schedules"](after=after_name, n=limit))))

    def next_due_in(self) -> Op[Micros | None]:
        ((due_in,),) = yield self._sql["next_schedule_due_in"]()
        return None if due_in is None else int(due_in)

    def lock(self, name: str) -> Op[ScheduleRow | None]:
        rows = yield self._sql["lock_schedule"](name=name)
        return _schedule(rows[0]) if rows else None

    def lock_due(self, after_name: str, limit: int) -> Op[list[ScheduleRow]]:
        return list(map(_schedule, (yield self._sql["lock_due_schedules"](after=after_name, n=limit))))

    def insert(self, schedule: ScheduleRow) -> Op[bool]:
        return bool((yield self._sql["insert_schedule"](**_params(schedule))))

    def update(self, schedule: ScheduleRow) -> Op[None]:
        yield self._sql["update_schedule"](**_params(schedule))

    def delete(self, name: str) -> Op[bool]:
        return bool((yield self._sql["delete_schedule"](name=name)))


def _schedule(row: tuple[Any, ...]) -> ScheduleRow:
    name, spec, tz, catch_up, next_fire_at, paused, template, *job_values = row
    fields = {field: value for field, value in json.loads(template or "{}").items() if field in NewJob._fields}
    job = NewJob(**fields | dict(zip(SCHEDULE_JOB_FIELDS, job_values, strict=True)))
    # The task is not in the template, since 1.0 may have replaced the payload and left the template as it was.
    return ScheduleRow(name, spec, tz, catch_up, job._replace(task=task_of(job.payload)), next_fire_at, bool(paused))


def _params(schedule: ScheduleRow) -> Params:
    job, elsewhere = schedule.job._asdict(), ("due", "task", *SCHEDULE_JOB_FIELDS)
    template = to_json({field: value for field, value in job.items() if value is not None and field not in elsewhere})
    return job | {name: getattr(schedule, name) for name in SCHEDULE_FIELDS} | {"template": template}
