"""The column lists of the SQL. They come from the domain's fields, so a new field needs only its migrations."""

from collections.abc import Iterable

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import COPIED_FIELDS, QUEUE_FIELDS, NewJob

OPTIONAL_FIELDS = [name for name in NewJob._fields if NewJob._field_defaults.get(name, ...) is None]
# The table `schedules` has a column for each of these fields of a schedule's job, and for each of its own.
SCHEDULE_JOB_FIELDS = ["queue", "priority", "expires_in", "payload", *QUEUE_FIELDS]
SCHEDULE_FIELDS = ["name", "spec", "tz", "catch_up", "next_fire_at", "paused"]


def _columns_and_values(prefix: str, names: Iterable[str]) -> dict[str, str]:
    columns = ", ".join(names)
    return {f"{prefix}_columns": columns, f"{prefix}_values": ":" + columns.replace(", ", ", :")}


def _job_columns(**expressions: str) -> str:
    return ", ".join(expressions.get(name, name) for name in JobRow._fields)


_COPIED = [name for name in COPIED_FIELDS if name != "payload"]  # a batch gives its payloads in another way
COLUMN_LISTS = {
    "job_columns": _job_columns(),
    "job_columns_no_payload": _job_columns(payload="''", result="NULL"),
    # The whole job if :cut is NULL. Otherwise it has no result, and only that many characters of its payload.
    "job_columns_cut": _job_columns(
        payload="COALESCE(substr(payload, 1, CAST(:cut AS integer)), payload)",
        result="CASE WHEN CAST(:cut AS integer) IS NULL THEN result END",
    ),
    "job_assignments": ", ".join(f"{n} = :{n}" for n in JobRow._fields if n not in ("id", "payload", "result")),
    **_columns_and_values("copied", _COPIED),
    **_columns_and_values("required", (name for name in _COPIED if name not in OPTIONAL_FIELDS)),
    **_columns_and_values("schedule", SCHEDULE_FIELDS + SCHEDULE_JOB_FIELDS),
}
