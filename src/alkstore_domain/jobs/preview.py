"""A job cut down for a list, so that a page of jobs is small whatever they hold."""

import json

from alkstore_domain.errors import CodecError
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.values.codec import from_text

CUT = "…"
_PAYLOAD_LENGTH = 2000
_STRING_LENGTH = 300


def preview(row: JobRow) -> JobRow:
    """It has no result or history. A long payload is shortened but stays JSON, so its arguments can be masked."""
    small = row._replace(result=None, history=None)
    if len(row.payload) <= _PAYLOAD_LENGTH:
        return small
    try:
        payload = json.dumps(_Shortener().shorten(from_text(row.payload)), separators=(",", ":"))
    except CodecError:
        payload = row.payload[:_PAYLOAD_LENGTH]
    return small._replace(payload=payload, task=row.task_name, source=row.source or "1.0")


class _Shortener:
    """Cuts long strings, and drops the items that come once the room is used up."""

    def __init__(self) -> None:
        self._room = _PAYLOAD_LENGTH

    def shorten(self, value: object) -> object:
        self._room -= 2
        if isinstance(value, dict):
            kept = {self.shorten(name): self.shorten(item) for name, item in value.items() if self._room > 0}
            return kept if len(kept) == len(value) else kept | {CUT: CUT}
        if isinstance(value, list):
            items = [self.shorten(item) for item in value[:_PAYLOAD_LENGTH] if self._room > 0]
            return items if len(items) == len(value) else [*items, CUT]
        if isinstance(value, str) and len(value) > _STRING_LENGTH:
            value = value[:_STRING_LENGTH] + CUT
        self._room -= len(str(value))
        return value
