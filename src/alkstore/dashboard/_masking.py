"""Hiding sensitive values. A job is masked once, as it is read, so no page or search has the real values."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.values.codec import Codec

# Given the name of an argument, or a key at any depth of a payload, result or meta, says whether to hide its value.
Mask: TypeAlias = Callable[[str], bool]

# Not a word, since a search for one of its letters would then match only if the real value had that letter.
MASKED = "••••••"
# A shorter value would be found all over a traceback, and the gaps would give it away.
_SHORTEST_SECRET = 3


def masked(row: JobRow, mask: Mask) -> JobRow:
    """Errors and keys often quote an argument, so each hidden value is removed from them too."""
    secrets: set[str] = set()
    payload = _decode(row.payload)
    if row.task_name is None or not isinstance(payload, dict):
        payload = _hide(payload, mask, secrets)
    else:
        payload |= {"kwargs": _hide(payload.get("kwargs", {}), mask, secrets)}
    meta, result = (_hide(_decode(text or "null"), mask, secrets) for text in (row.meta, row.result))
    scrub = _scrubber(secrets)
    history = [attempt | {"error": scrub(attempt["error"])} for attempt in json.loads(row.history or "[]")]
    keys: dict[str, Any] = {name: scrub(getattr(row, name)) for name in row._fields if name.endswith("_key")}
    return row._replace(
        payload=_encode(payload),
        meta=row.meta and _encode(meta),
        result=row.result and _encode(scrub(result)),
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
