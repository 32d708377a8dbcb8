"""What it means for a job to match a filter. SQL narrows a search with a `Prefilter`, and `matches` decides."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

from attrs import evolve, field, frozen
from returns.result import Result, Success

from alkstore_domain import validation
from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.errors import CodecError, InvalidArgument
from alkstore_domain.jobs.job import JobRow, JobState, job_state
from alkstore_domain.jobs.meta import encode_meta, read_meta
from alkstore_domain.units import Micros
from alkstore_domain.values.codec import Codec, from_text, to_text

MAX_TEXT_LENGTH = 1000
# For people. The two after "pending" split it, as a queue's counts do. "waiting" is a part of "scheduled".
SearchState: TypeAlias = Literal["pending", "ready", "scheduled", "waiting", "processing", "done", "dead"]
PARTS_OF_PENDING = ("ready", "scheduled", "waiting")

_PLAIN = Codec[Any]()
_ESCAPES = re.compile(r"(?:\\u[0-9a-f]{4}|\\.)+")
# Python writes a float below this with all of its digits, and a larger one with an exponent.
_LARGEST_PLAIN_FLOAT = 1e16


class FindOpts(TypedDict, total=False):
    """The filters of `find_jobs`. A job must match all that are given."""

    queue: str | None
    task: str | None
    state: JobState | str | None
    args: Mapping[str, object] | None
    meta: Mapping[str, object] | None
    key: str | None
    error_type: str | None
    text: str | None
    since: datetime | None
    until: datetime | None


@frozen(kw_only=True)
class JobFilter:
    """Every part that is set must match. Make one from a user's input with `job_filter`."""

    queue: str | None = None
    task: str | None = None
    state: JobState | None = None
    args: Mapping[str, object] = field(factory=dict)
    meta: Mapping[str, object] = field(factory=dict)
    key: str | None = None
    error_type: str | None = None
    text: str | None = None
    since: Micros | None = None
    until: Micros | None = None
    # `None` above means "any". These ask for the jobs that have none.
    without_task: bool = False
    without_error_type: bool = False
    # Bounds on `run_at`, which tell ready jobs from scheduled ones.
    due_by: Micros | None = None
    due_after: Micros | None = None
    only_waiting: bool = False
    # Hides part of a job. What it hides matches nothing, and is not in a preview.
    redact: Callable[[JobRow], JobRow] | None = None

    def visible(self, row: JobRow) -> JobRow:
        return row if self.redact is None else self.redact(row)


def job_filter(
    *,
    queue: str | None = None,
    task: str | None = None,
    state: JobState | str | None = None,
    args: Mapping[str, object] | None = None,
    meta: Mapping[str, object] | None = None,
    key: str | None = None,
    error_type: str | None = None,
    text: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    without_task: bool = False,
    without_error_type: bool = False,
    codec: Codec[Any] = _PLAIN,
) -> Decision[JobFilter]:
    optional = validation.optional
    checked: Decision[JobFilter] = Result.do(
        JobFilter(
            queue=queue_name,
            task=task_name,
            state=wanted_state,
            args=arguments,
            meta=read_meta(meta_text),
            key=any_key,
            error_type=class_name,
            text=piece,
            since=start,
            until=end,
            without_task=without_task,
            without_error_type=without_error_type,
        )
        for queue_name in optional(validation.key, "queue", queue)
        for task_name in optional(validation.key, "task", task)
        for wanted_state in optional(job_state, "state", state)
        for arguments in _arguments({} if args is None else args, codec)
        for meta_text in optional(encode_meta, "meta", meta)
        for any_key in optional(validation.key, "key", key)
        for class_name in optional(validation.key, "error_type", error_type)
        for piece in optional(_text, "text", text)
        for start in optional(validation.instant, "since", since)
        for end in optional(validation.instant, "until", until)
    )
    return checked.bind(_in_order)


def in_part_of_pending(wanted: JobFilter, part: str, now: Micros) -> JobFilter:
    due_by, due_after = (now, None) if part == "ready" else (None, now)
    return evolve(wanted, state=JobState.PENDING, due_by=due_by, due_after=due_after, only_waiting=part == "waiting")


def _arguments(args: object, codec: Codec[Any]) -> Decision[Any]:
    if not isinstance(args, Mapping) or not all(isinstance(name, str) for name in args):
        return invalid(
            f"args must be a dict from argument names to values, such as {{'order': 4711}}, not {args!r:.80}"
        )
    return codec.encode(dict(args)).map(from_text).alt(lambda error: InvalidArgument(f"args is not JSON: {error}"))


def _text(label: str, value: object) -> Decision[str]:
    if not isinstance(value, str):
        return invalid(f"{label} must be a str, not {type(value).__name__}")
    if not 1 <= len(value) <= MAX_TEXT_LENGTH:
        return invalid(f"{label} must have 1 to {MAX_TEXT_LENGTH} characters, not {len(value)}")
    if re.search("[\ud800-\udfff]", value):
        return invalid(f"{label} must not hold a lone surrogate: {value!r}")
    return Success(value)


def _in_order(wanted: JobFilter) -> Decision[JobFilter]:
    if wanted.since is not None and wanted.until is not None and wanted.since > wanted.until:
        return invalid("since is later than until, so no job could match")
    return Success(wanted)


def matches(wanted: JobFilter, row: JobRow) -> bool:
    if not _matches(wanted, row):
        return False
    reads_contents = wanted.args or wanted.meta or wanted.key or wanted.text
    return wanted.redact is None or not reads_contents or _matches(wanted, wanted.redact(row))


def _matches(wanted: JobFilter, row: JobRow) -> bool:
    at = row.created_at if row.ended_at is None else row.ended_at
    return (
        wanted.queue in (None, row.queue)
        and wanted.state in (None, row.state)
        and (wanted.since is None or wanted.since <= at)
        and (wanted.until is None or at < wanted.until)
        and (wanted.due_by is None or row.run_at <= wanted.due_by)
        and (wanted.due_after is None or wanted.due_after < row.run_at)
        and not (wanted.only_waiting and row.waiting_for is None)
        and (wanted.key is None or wanted.key in row.all_keys)
        and (wanted.error_type is None or wanted.error_type in _class_names(row.error_type))
        and not (wanted.without_error_type and row.error_type is not None)
        and (wanted.task is None or wanted.task == row.task_name)
        and not (wanted.without_task and row.task_name is not None)
        and (not wanted.meta or _has_items(read_meta(row.meta), wanted.meta))
        and (not wanted.args or _has_items(arguments_of(row), wanted.args))
        and (wanted.text is None or wanted.text in (row.last_error or "") or _payload_shows(row, wanted.text))
    )


def arguments_of(row: JobRow) -> object:
    """A task's keyword arguments, or a plain job's whole payload. A payload that is not JSON is given as text."""
    plain = _plain_payload(row)
    return plain.get("kwargs", {}) if isinstance(plain, dict) and row.task_name is not None else plain


def _plain_payload(row: JobRow) -> object:
    try:
        return from_text(row.payload)
    except CodecError:
        return row.payload


def _class_names(dotted: str | None) -> tuple[str, ...]:
    return () if dotted is None else (dotted, dotted.rpartition(".")[2])


def _has_items(plain: object, items: Mapping[str, object]) -> bool:
    return isinstance(plain, dict) and all(name in plain and _same(plain[name], item) for name, item in items.items())


def _same(one: object, other: object) -> bool:
    """Equality in JSON, where 1 is 1.0 but is not `true`."""
    if isinstance(one, dict) and isinstance(other, dict):
        return len(one) == len(other) and _has_items(one, other)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _payload_shows(row: JobRow, text: str) -> bool:
    """A person may type a string's own characters, or paste them from the JSON, with or without its spaces."""
    plain = _plain_payload(row)
    for separators in ((",", ":"), (", ", ": ")):
        shown = json.dumps(plain, ensure_ascii=False, separators=separators)
        if text in shown or text in _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), shown):
            return True
    return False


class Prefilter(NamedTuple):
    """ASCII text that is stored in every job that matches. A job that has it may still not match."""

    in_payload: str | None
    in_meta: str | None
    # A job has one or the other of these two.
    text_in_payload: str | None
    text_in_error: str | None


def prefilter(wanted: JobFilter) -> Prefilter:
    in_payload = in_error = None
    if wanted.text is not None:
        # Quotes, backslashes and spaces differ between the forms that `_payload_shows` accepts.
        in_payload = to_text(max(re.split(r'["\\ ]', wanted.text), key=len))[1:-1]
        in_error = max(re.split("[^ -~]", wanted.text), key=len)
    return Prefilter(_stored_item(wanted.args), _stored_item(wanted.meta), in_payload, in_error)


def _stored_item(items: Mapping[str, object]) -> str | None:
    return max((f"{to_text(name)}:{_stored_start(item)}" for name, item in items.items()), key=len, default=None)


def _stored_start(value: object) -> str:
    """How the JSON of every equal value begins."""
    if isinstance(value, str | bool | None):
        return to_text(value)
    if isinstance(value, int | float) and 0 < abs(value) < _LARGEST_PLAIN_FLOAT:
        return to_text(value).removesuffix(".0")
    return ""
