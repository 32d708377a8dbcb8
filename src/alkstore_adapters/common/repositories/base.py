"""What every repository needs."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import frozen

from alkstore_adapters.common.queries import Queries, Query
from alkstore_domain.ports.runner import Op, Rows

_CHUNK_ROWS = 10_000
_CHUNK_BYTES = 8 * 1024 * 1024

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False, ensure_ascii=False).encode


def column(rows: Rows) -> list[Any]:
    return [row[0] for row in rows]


def chunks(payloads: Sequence[str]) -> Iterator[Sequence[str]]:
    """Slices small enough that no statement runs for long or meets a driver's size limit."""
    for start in range(0, len(payloads), _CHUNK_ROWS):
        chunk = payloads[start : start + _CHUNK_ROWS]
        if len(chunk) > 1 and sum(map(len, chunk)) > _CHUNK_BYTES:
            yield from chunks(chunk[: len(chunk) // 2])
            yield from chunks(chunk[len(chunk) // 2 :])
        else:
            yield chunk


def delete_if_any(exists: Query, delete: Query, **params: object) -> Op[int]:
    """It reads first, so that an idle worker's maintenance takes no write lock."""
    ((found,),) = yield exists(**params)
    return int((yield delete(**params))) if found else 0


@frozen
class Repository:
    _sql: Queries
