"""The column lists of the SQL. They come from the domain's fields, so a new field needs only its migrations."""

from collections.abc import Iterable

from alkstore_domain.jobs.job import KEY_FIELDS, JobRow
from alkstore_domain.jobs.options import COPIED_FIELDS, NewJob
from alkstore_domain.workflows.steps import StepRow

# The fields that most jobs leave unset. `insert_plain_job` omits them.
OPTIONAL_FIELDS = [name for name, default in NewJob._field_defaults.items() if default is None and name != "task"]
# The table `schedules` has a column for each of these fields of a schedule's job, and for each of its own.
# The job's other fields are JSON in the column `template`.
SCHEDULE_JOB_FIELDS = [
    "queue",
    "priority",
    "expires_in",
    "payload",
    "max_attempts",
    "visibility_timeout",
    "backoff_base",
    "dead_retention",
    "done_retention",
]
SCHEDULE_FIELDS = ["name", "spec", "tz", "catch_up", "next_fire_at", "paused"]
# A driver's time goes by the column. So a fast claim does not return the fields that its caller knows, and it returns
# those that most jobs leave unset in one column.
KNOWN_FIELDS = ["queue", "phase", "token"]
USUAL_FIELDS = [
    *("id", "attempts", "priority", "max_attempts", "visibility_timeout", "backoff_base", "done_retention"),
    *("created_at", "run_at", "first_run_at", "claimed_at", "claim_expires_at", "worker_id"),
    *("source", "task", "payload"),
]
RARE_FIELDS = [name for name in JobRow._fields if name not in KNOWN_FIELDS + USUAL_FIELDS]


def _columns_and_values(prefix: str, names: Iterable[str]) -> dict[str, str]:
    columns = ", ".join(names)
    return {f"{prefix}_columns": columns, f"{prefix}_values": ":" + columns.replace(", ", ", :")}


def _job_columns(**expressions: str) -> str:
    return ", ".join(expressions.get(name, name) for name in JobRow._fields)


_COPIED = [name for name in COPIED_FIELDS if name != "payload"]  # a batch gives its payloads in another way
REQUIRED_FIELDS = [name for name in _COPIED if name not in OPTIONAL_FIELDS]
COLUMN_LISTS = {
    "step_columns": ", ".join(StepRow._fields),
    "job_columns": _job_columns(),
    "usual_columns": ", ".join(USUAL_FIELDS),
    "usual_nulls": ", ".join("NULL" for _ in USUAL_FIELDS),
    "rare_columns": ", ".join(RARE_FIELDS),
    "job_columns_no_payload": _job_columns(payload="''", result="NULL"),
    # The whole job if :cut is NULL. Otherwise it has no result or history, and its payload is cut to that length.
    "job_columns_cut": _job_columns(
        payload="COALESCE(substr(payload, 1, CAST(:cut AS integer)), payload)",
        result="CASE WHEN CAST(:cut AS integer) IS NULL THEN result END",
        history="CASE WHEN CAST(:cut AS integer) IS NULL THEN history END",
    ),
    # `JobRow.due_since`. The second test spares SQLite from reading past a plain job's payload for the third.
    "due_since": "CASE WHEN run_at = created_at AND first_run_at <> run_at AND is_workflow"
    " THEN first_run_at ELSE run_at END",
    "job_keys": " || ".join(f"COALESCE({name}, '')" for name in KEY_FIELDS),
    "job_assignments": ", ".join(f"{n} = :{n}" for n in JobRow._fields if n not in ("id", "payload", "result")),
    **_columns_and_values("copied", _COPIED),
    **_columns_and_values("required", REQUIRED_FIELDS),
    **_columns_and_values("schedule", [*SCHEDULE_FIELDS, "template", *SCHEDULE_JOB_FIELDS]),
}
