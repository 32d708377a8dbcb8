"""The payload of a task's job: `{"task": name, "kwargs": {...}}`."""

import json
import re
from typing import TypeAlias

from returns.result import Failure, Success

from alkstore_domain.decisions import Decision
from alkstore_domain.errors import CodecError

_TASK_NAME = re.compile(r'\{"task":("(?:[^"\\]|\\.)*")')

TaskCall: TypeAlias = tuple[str, dict[str, object]]


def envelope(task: str, kwargs: dict[str, object]) -> dict[str, object]:
    return {"task": task, "kwargs": kwargs}


def open_envelope(payload: object) -> Decision[TaskCall]:
    if isinstance(payload, dict):
        task, kwargs = payload.get("task"), payload.get("kwargs", {})
        if isinstance(task, str) and isinstance(kwargs, dict):
            return Success((task, kwargs))
    return Failure(CodecError('the payload is not a task: it must be {"task": name, "kwargs": {...}}'))


def task_name(payload: str) -> str | None:
    """Reads only the start of the payload, which is all that a preview has."""
    match = _TASK_NAME.match(payload)
    return None if match is None else str(json.loads(match[1]))
