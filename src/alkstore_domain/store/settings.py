"""The options of `open`."""

from typing import Literal, TypedDict

import cattrs
from attrs import field, frozen
from returns.result import Failure, Result, Success

from alkstore_domain import validation
from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.errors import InvalidName
from alkstore_domain.ports.engine import Clock
from alkstore_domain.units import SECOND, Duration
from alkstore_domain.values.converter import STRICT

_MAX_IDENTIFIER_BYTES = 63


class OpenOpts(TypedDict, total=False):
    """Options of `open`, `aopen` and `App`."""

    migrate: bool
    busy_timeout_s: Duration
    clock: Clock | None
    converter: cattrs.BaseConverter | None
    synchronous: Literal["full", "normal"]
    schema: str
    pool_size: int
    wake_workers: bool
    exact_order: bool
    pooler: bool
    listen_url: str | None


@frozen(kw_only=True)
class Settings:
    migrate: bool
    busy_timeout_s: float
    clock: Clock | None
    converter: cattrs.BaseConverter
    synchronous: str
    schema: str
    pool_size: int
    wake_workers: bool
    exact_order: bool
    pooler: bool
    listen_url: str | None = field(repr=False)


def check_settings(
    *,
    migrate: bool = True,
    busy_timeout_s: Duration = 10,
    clock: Clock | None = None,
    converter: cattrs.BaseConverter | None = None,
    synchronous: Literal["full", "normal"] = "full",
    schema: str = "alkstore",
    pool_size: int = 10,
    wake_workers: bool = True,
    exact_order: bool = True,
    pooler: bool = False,
    listen_url: str | None = None,
    **others: object,
) -> Decision[Settings]:
    validation.no_other_options(others, OpenOpts.__optional_keys__)
    if synchronous not in ("full", "normal"):
        return invalid(f'synchronous must be "full" or "normal", not {synchronous!r}')
    if clock is not None and not callable(getattr(clock, "now", None)):
        return invalid("clock must have a now() that returns an aware datetime")
    if converter is not None and not isinstance(converter, cattrs.BaseConverter):
        return invalid("converter must be a cattrs converter; start from alkstore.make_converter()")
    return Result.do(
        Settings(
            migrate=migrate,
            busy_timeout_s=busy_timeout / SECOND,
            clock=clock,
            converter=STRICT if converter is None else converter,
            synchronous=synchronous,
            schema=schema_name,
            pool_size=connections,
            wake_workers=wake_workers,
            exact_order=exact_order,
            pooler=pooler,
            listen_url=listen_url,
        )
        for schema_name in validation.key("schema", schema).bind(_check_identifier)
        for busy_timeout in validation.nonnegative_duration("busy_timeout_s", busy_timeout_s)
        for connections in validation.positive_integer("pool_size", pool_size)
    )


def _check_identifier(schema: str) -> Decision[str]:
    if len(schema.encode()) > _MAX_IDENTIFIER_BYTES:
        return Failure(InvalidName(f"schema must be at most {_MAX_IDENTIFIER_BYTES} bytes, which is Postgres's limit"))
    return Success(schema)
