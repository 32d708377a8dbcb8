"""The payload of a task's job: `{"task": name, "kwargs": {...}}`."""

from typing import TypeAlias

from alkstore_domain import validation
from alkstore_domain.errors import CodecError
from alkstore_domain.values.codec import Codec, from_text, refusing

TaskCall: TypeAlias = tuple[str, dict[str, object]]
_UNTYPED = Codec[object]()


def envelope(task: str, kwargs: dict[str, object]) -> dict[str, object]:
    return {"task": task, "kwargs": kwargs}


def load_envelope(text: str) -> TaskCall:
    """The task's name and arguments. Like `Codec.load`, it raises `CodecError` and returns no `Decision`."""
    if isinstance(payload := from_text(text), dict):
        task, kwargs = payload.get("task"), payload.get("kwargs", {})
        if isinstance(task, str) and isinstance(kwargs, dict):
            return task, kwargs
    raise CodecError('the payload is not a task: it must be {"task": name, "kwargs": {...}}')


open_envelope = refusing(load_envelope)


def may_be_envelope(payload: str) -> bool:
    """A quick test, which spares plain jobs the parsing."""
    return '"kwargs":' in payload


def task_of(payload: str) -> str | None:
    """The task of a job that did not come from `task.enqueue`. A payload that lacks `kwargs` names none."""
    plain = _UNTYPED.decode(payload).value_or(None) if may_be_envelope(payload) else None
    if not isinstance(plain, dict) or not isinstance(plain.get("kwargs"), dict):
        return None
    return validation.key("task", plain.get("task")).value_or(None)


def called_by(payload: str) -> str | None:
    """The task that a worker takes the payload to call. Unlike `task_of`, a worker does not need `kwargs`."""
    return open_envelope(payload).map(lambda call: call[0]).value_or(None)
