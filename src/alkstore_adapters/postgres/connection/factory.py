"""How our own connections are made, and set up."""

import asyncio
import math
import os
import secrets
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from operator import call
from typing import Any, TypeAlias, TypeVar

import psycopg

from alkstore_adapters.common.execution import SqlProgram, TxCommands, commands
from alkstore_adapters.postgres.connection.address import Address
from alkstore_adapters.postgres.connection.base import AsyncConnection, Connection, ConnectionState, Mode
from alkstore_adapters.postgres.connection.replication import ReplicationWatch
from alkstore_adapters.postgres.encoding import Encoding
from alkstore_domain.decisions import unwrap
from alkstore_domain.ports.runner import adrive, drive
from alkstore_domain.store.servers import check_postgres_version
from alkstore_domain.store.settings import Settings

_SYNC: type[Connection] = Connection
_ASYNC: type[AsyncConnection] = AsyncConnection
with suppress(ImportError, AttributeError):  # a psycopg whose undocumented parts have moved
    from alkstore_adapters.postgres.connection import libpq

    _SYNC, _ASYNC = libpq.LibpqConnection, libpq.AsyncLibpqConnection

T = TypeVar("T")
C = TypeVar("C", Connection, AsyncConnection)
# Logic that is written once for sync and asyncio. It yields functions, which `drive` calls, or `adrive` awaits.
Calls: TypeAlias = Generator[Callable[[], Any], Any, T]

# A connection counts as dead once its server has been silent for `busy_timeout_s` plus this margin.
_SILENCE_MARGIN_S = 5.0
# The server ends one of our transactions after this long idle, so that a frozen process cannot keep its locks.
_IDLE_IN_TRANSACTION_MS = 5000
_MAX_SETTING_MS = 2**31 - 1
# A read-only connection is replaced this soon, because the primary may be back.
_READ_ONLY_REUSE_S = 1.0
_PRIMARY = {"target_session_attrs": "read-write"}
_BACKEND, _PROBES, _PROBE_S = "SELECT pg_backend_pid()", 3, 2.0

# Our statements are written for their indexes. A queue's table swings between empty and huge, so a plan that
# trusted the statistics of one moment would be ruinous at the next.
_PLANNER = {"enable_seqscan": "off", "enable_bitmapscan": "off", "enable_sort": "off", "jit": "off"}


class ConnectionFactory:
    def __init__(self, address: Address, settings: Settings, application_name: str = "alkstore") -> None:
        self.pooler = settings.pooler  # it also becomes true when a pooler is detected
        self.encoding = Encoding()
        self.busy_timeout_s = settings.busy_timeout_s
        self.silence_limit_s = settings.busy_timeout_s + _SILENCE_MARGIN_S
        self._address = address
        self._needs_primary = False
        self._defaults: dict[str, Any] = {
            "application_name": application_name,
            "connect_timeout": max(2, min(math.ceil(settings.busy_timeout_s), 60)),
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
        }
        self._direct, self._pooled = _modes(settings.busy_timeout_s)

    def connect(self, within_s: float | None = None) -> Connection:
        return drive(self._connect(_SYNC, self._address.refresh, within_s), call)

    async def aconnect(self) -> AsyncConnection:
        return await adrive(self._connect(_ASYNC, partial(asyncio.to_thread, self._address.refresh), None), call)

    def note_failure(self, connection: ConnectionState, error: BaseException) -> None:
        """A store that only reads may be on a standby on purpose. Once a write is refused, it looks for the primary."""
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            # A connection that was made when no primary could be found is kept, or else each retry would reconnect.
            if not (self._needs_primary and connection.is_read_only):
                connection.reuse_until = -math.inf
            self._needs_primary = True

    def _connect(self, kind: type[C], refresh_address: Callable[[], Any], within_s: float | None) -> Calls[C]:
        tried, began = self._address.parameters, time.monotonic()
        try:
            connection = yield from self._open(kind, tried, within_s)
        except psycopg.OperationalError:
            yield refresh_address
            if self._address.parameters == tried:
                raise
            connection = yield from self._open(kind, self._address.parameters, within_s)
        user_chose = "target_session_attrs" in self._address.parameters or "PGTARGETSESSIONATTRS" in os.environ
        if connection.is_read_only and self._needs_primary and not user_chose:
            # If there is no primary, reads go on from the standby.
            with _closed_on_error(standby := connection), suppress(psycopg.OperationalError):
                connection = yield from self._open(kind, self._address.parameters | _PRIMARY, within_s)
                standby.pgconn.finish()
        if connection.is_read_only:
            # A host that does not answer makes connecting slow, and reconnecting must not take most of a reader's time.
            now = time.monotonic()
            connection.reuse_until = now + max(_READ_ONLY_REUSE_S, 2 * (now - began))
        return connection

    def _open(self, kind: type[C], parameters: Mapping[str, Any], within_s: float | None) -> Calls[C]:
        arguments = {**self._defaults, **parameters, "client_encoding": "utf8"}
        if within_s is not None:
            arguments["connect_timeout"] = max(2, math.ceil(within_s))
        # psycopg numbers what it prepares, and in a shared session a number may be another statement's.
        connection: C = yield partial(kind.connect, **arguments, autocommit=True, prepare_threshold=None)
        connection.replication = ReplicationWatch()
        connection.add_notice_handler(connection.replication.note)
        with _closed_on_error(connection):
            yield partial(connection.run_program, self._set_up(connection, within_s))
        return connection

    def _set_up(self, connection: Connection | AsyncConnection, within_s: float | None) -> SqlProgram[None]:
        unwrap(check_postgres_version(connection.info.server_version))
        connection.silence_limit_s = within_s or self.silence_limit_s
        connection.mode = self._pooled  # this mode is safe with or without a pooler
        ((backend, connection.is_read_only, self.encoding.name),) = yield (
            "SELECT pg_backend_pid(), current_setting('transaction_read_only') = 'on', getdatabaseencoding()",
            None,
        )
        # A pooler answers the login itself, with a process id of its own making. A plain proxy passes on the server's.
        if backend != connection.info.backend_pid:
            self.pooler = True
        if not self.pooler:
            connection.mode = self._direct
        yield from commands(connection.mode.setup)


@contextmanager
def _closed_on_error(connection: Connection | AsyncConnection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.pgconn.finish()
        raise


def _modes(busy_timeout_s: float) -> tuple[Mode, Mode]:
    lock_timeout = {"lock_timeout": min(max(1, round(busy_timeout_s * 1000)), _MAX_SETTING_MS)}
    idle_timeout = {"idle_in_transaction_session_timeout": _IDLE_IN_TRANSACTION_MS}
    session = {"default_transaction_isolation": "'read committed'", "plan_cache_mode": "force_generic_plan"}
    direct = Mode(
        pooler=False,
        setup=[_set("SET", {**lock_timeout, **_PLANNER, **session})],
        tx=TxCommands([_begin(idle_timeout)], ["COMMIT"], ["ROLLBACK"]),
        # The user's SQL gets the server's planner, and no plan made under it is kept for ours.
        begin_for_user=_begin({**dict.fromkeys(_PLANNER, "DEFAULT"), "plan_cache_mode": "force_custom_plan"}),
    )
    pooled = Mode(
        pooler=True,
        setup=[],
        tx=TxCommands([_begin({**lock_timeout, **_PLANNER, **idle_timeout})], ["COMMIT"], ["ROLLBACK"], always=True),
        begin_for_user=_begin(lock_timeout),
    )
    return direct, pooled


def _begin(settings: Mapping[str, object]) -> str:
    return "BEGIN ISOLATION LEVEL READ COMMITTED;" + _set("SET LOCAL", settings)


def _set(command: str, settings: Mapping[str, object]) -> str:
    return "".join(f" {command} {name} TO {value};" for name, value in settings.items())


def keeps_sessions(connection: Connection, factory: ConnectionFactory) -> bool:
    """Whether LISTEN works through a pooler. It does in session mode, and a pooler does not say what its mode is."""
    try:
        with closing(factory.connect(_PROBE_S)) as other:
            # In this order, because a LISTEN could stay behind in a session that is shared.
            return _has_own_backend(connection, other) and _receives_notify(connection, other)
    except psycopg.Error:  # the pooler has no second session, or leads to a standby, so its mode is unknown
        return True


def _has_own_backend(connection: Connection, other: Connection) -> bool:
    ours = [connection.run(_BACKEND) for _ in range(_PROBES)]
    return ours.count(ours[0]) == _PROBES and all(other.run(_BACKEND) != ours[0] for _ in range(_PROBES))


def _receives_notify(connection: Connection, other: Connection) -> bool:
    """`_has_own_backend` is not enough: two idle poolers behind one address pass it, if each gets one connection."""
    channel = f"alkstore_{secrets.token_hex(16)}"
    connection.run(f"LISTEN {channel}")
    try:
        other.run(f"NOTIFY {channel}")
        return bool(list(connection.notifies(timeout=_PROBE_S, stop_after=1)))
    finally:
        connection.run(f"UNLISTEN {channel}")
