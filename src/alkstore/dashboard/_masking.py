"""Hiding sensitive values. A job is masked once, as it is read, so no page or search has the real values."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from alkstore_domain.jobs.job import JobRow, read_wait
from alkstore_domain.monitoring.runs import RunRecord
from alkstore_domain.values.codec import Codec
from alkstore_domain.workflows.steps import ChildOutcome, StepRow, joined
from alkstore_domain.workflows.waits import failed_child

# Given the name of an argument, a step or a signal, or a key at any depth of a value, says whether to hide the value.
Mask: TypeAlias = Callable[[str], bool]

# Not a word, since a search for one of its letters would then match only if the real value had that letter.
MASKED = "••••••"
# A shorter value would be found all over a traceback, and the gaps would give it away.
_SHORTEST_SECRET = 3


def masked(row: JobRow, mask: Mask) -> JobRow:
    """For lists and searches. They do not read a run's steps, whose hidden values its errors may quote."""
    shown = _masked_job(row, mask, set())
    return shown._replace(last_error=row.last_error and MASKED, history=None) if row.is_workflow else shown


def masked_run(run: RunRecord, mask: Mask) -> RunRecord:
    """A value that is hidden in one part of the run is removed from all of the others."""
    secrets: set[str] = set()

    def hide(name: str, text: str | None) -> Any:
        return None if text is None else _hide({name: _decode(text)}, mask, secrets)[name]

    def hide_result(step: StepRow) -> Any:
        if step.kind != "join":
            return None if step.kind == "spawn" else hide(step.name, step.result)
        # A child's error is stored without the child's arguments, so there is no telling which of them it quotes.
        failures = (failed_child(0, each) for each in joined(step) if each.failure is not None)
        secrets.update(text for child in failures if child.error_type for text in _spellings(child.last_error))
        return [hide(step.name, each.result) for each in joined(step)]

    results, payloads = list(map(hide_result, run.steps)), [hide(each.name, each.payload) for each in run.signals]
    job, scrub = _masked_job(_without_old_errors(run.job), mask, secrets), _scrubber(secrets)
    steps = [
        _with_result(step, scrub(result))._replace(name=scrub(step.name), error=scrub(step.error))
        for step, result in zip(run.steps, results, strict=True)
    ]
    signals = [
        signal._replace(name=scrub(signal.name), payload=_encode(scrub(payload)))
        for signal, payload in zip(run.signals, payloads, strict=True)
    ]
    return RunRecord(job, steps, signals)


def _without_old_errors(job: JobRow) -> JobRow:
    """An error from before a run was last requeued or woken may quote a step that has since been forgotten."""
    if not job.is_workflow:
        return job
    history = json.loads(job.history or "[]")
    # A dead job's last error is of its present steps, whatever its time.
    current = job.last_error if job.phase == "dead" else None
    old = {each["error"] for each in history if each["ended_at"] <= job.first_run_at} - {current}
    return job._replace(
        last_error=MASKED if job.last_error in old else job.last_error,
        history=_encode([each | {"error": MASKED} if each["error"] in old else each for each in history]),
    )


def _with_result(step: StepRow, result: Any) -> StepRow:
    if step.result is None or step.kind == "spawn":
        return step
    if step.kind == "join":
        pairs = zip(result, joined(step), strict=True)
        result = [ChildOutcome(_encode(value), outcome.failure and "{}") for value, outcome in pairs]
    return step._replace(result=_encode(result))


def _masked_job(row: JobRow, mask: Mask, secrets: set[str]) -> JobRow:
    """Errors and keys often quote an argument, so each hidden value is removed from them too."""
    payload = _decode(row.payload)
    if row.task_name is None or not isinstance(payload, dict):
        payload = _hide(payload, mask, secrets)
    else:
        payload |= {"kwargs": _hide(payload.get("kwargs", {}), mask, secrets)}
    meta, result, progress = (
        _hide(_decode(text or "null"), mask, secrets) for text in (row.meta, row.result, row.progress)
    )
    scrub = _scrubber(secrets)
    history = [attempt | {"error": scrub(attempt["error"])} for attempt in json.loads(row.history or "[]")]
    keys: dict[str, Any] = {name: scrub(getattr(row, name)) for name in row._fields if name.endswith("_key")}
    wait = None if row.waiting_for is None else read_wait(row.waiting_for)
    return row._replace(
        payload=_encode(payload),
        meta=row.meta and _encode(meta),
        result=row.result and _encode(scrub(result)),
        progress=row.progress and _encode(scrub(progress)),
        waiting_for=None if wait is None else wait._replace(name=scrub(wait.name)).stored(),
        last_error=scrub(row.last_error),
        history=_encode(history),
        **keys,
    )


def masked_event(payload: object, error: str, mask: Mask) -> tuple[object, str]:
    """A stream event's payload, and the error that it caused."""
    secrets: set[str] = set()
    return _hide(payload, mask, secrets), _scrubber(secrets)(error)


def _hide(value: Any, mask: Mask, secrets: set[str]) -> Any:
    if isinstance(value, list):
        return [_hide(item, mask, secrets) for item in value]
    if not isinstance(value, dict):
        return value
    hidden = {name for name in value if mask(name)}
    secrets.update(spelling for name in hidden for spelling in _spellings(value[name]))
    return {name: MASKED if name in hidden else _hide(item, mask, secrets) for name, item in value.items()}


def _spellings(value: object) -> Iterator[str]:
    """The ways in which a message may quote the strings and numbers in `value`."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _spellings(item)
    elif value is not None and not isinstance(value, bool) and len(text := str(value)) >= _SHORTEST_SECRET:
        yield from (text, repr(text)[1:-1], json.dumps(text)[1:-1])


def _scrubber(secrets: set[str]) -> Callable[[Any], Any]:
    pattern = re.compile("|".join(map(re.escape, sorted(secrets, key=len, reverse=True))))

    def scrub(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: scrub(item) for name, item in value.items()}
        if isinstance(value, list):
            return [scrub(item) for item in value]
        if isinstance(value, str) and secrets:
            return pattern.sub(MASKED, value)
        return MASKED if str(value) in secrets else value

    return scrub


def _decode(text: str) -> Any:
    """Text that is not JSON has no names to go by, so all of it is hidden."""
    return Codec[Any]().decode(text).value_or(MASKED)


def _encode(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
