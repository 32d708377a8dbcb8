"""How our own connections are made, and set up."""

import asyncio
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psycopg

from alkstore_adapters.common.scripts import Brackets, Script, aplay, commands, play
from alkstore_adapters.postgres.address import Address
from alkstore_adapters.postgres.connections import AsyncConnection, Connection, ConnectionState, Mode
from alkstore_adapters.postgres.encoding import Encoding
from alkstore_domain.decisions import unwrap
from alkstore_domain.store.servers import check_postgres_version
from alkstore_domain.store.settings import Settings

_SYNC: type[Connection] = Connection
_ASYNC: type[AsyncConnection] = AsyncConnection
with suppress(ImportError, AttributeError):  # a psycopg whose undocumented parts have moved
    from alkstore_adapters.postgres import wire

    _SYNC, _ASYNC = wire.WireConnection, wire.AsyncWireConnection

# How much longer than a lock wait a server may say nothing, before we take the connection for dead.
_SILENCE_MARGIN_S = 5.0
# A process that freezes inside one of our transactions lets go of its locks after this long.
_FROZEN_AFTER_MS = 5000
_LONGEST_SETTING_MS = 2**31 - 1
# A read-only connection is replaced this soon, because the primary may be back.
_READ_ONLY_REUSE_S = 1.0
_PRIMARY = {"target_session_attrs": "read-write"}

# Our statements are written for their indexes. A queue's table swings between empty and huge, so a plan that
# trusted the statistics of one moment would be ruinous at the next.
_PLANNER = {"enable_seqscan": "off", "enable_bitmapscan": "off", "enable_sort": "off", "jit": "off"}


class Connector:
    def __init__(self, address: Address, settings: Settings, application_name: str = "alkstore") -> None:
        self.pooler = settings.pooler  # or has been noticed since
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
        tried, began = self._address.parameters, time.monotonic()
        try:
            connection = self._connect(tried, within_s)
        except psycopg.OperationalError:
            self._address.refresh()
            if self._address.parameters == tried:
                raise
            connection = self._connect(self._address.parameters, within_s)
        if self._should_look_for_primary(connection):
            with suppress(psycopg.OperationalError):  # there is none, so reads go on from the standby
                standby, connection = connection, self._connect(self._address.parameters | _PRIMARY, within_s)
                standby.close()
        _limit_reuse(connection, began)
        return connection

    async def aconnect(self) -> AsyncConnection:
        tried, began = self._address.parameters, time.monotonic()
        try:
            connection = await self._aconnect(tried)
        except psycopg.OperationalError:
            await asyncio.to_thread(self._address.refresh)
            if self._address.parameters == tried:
                raise
            connection = await self._aconnect(self._address.parameters)
        if self._should_look_for_primary(connection):
            try:
                primary = await self._aconnect(self._address.parameters | _PRIMARY)
            except psycopg.OperationalError:
                pass
            except BaseException:  # as when the caller is cancelled
                await connection.close()
                raise
            else:
                await connection.close()
                connection = primary
        _limit_reuse(connection, began)
        return connection

    def note_failure(self, connection: ConnectionState, error: BaseException) -> None:
        """A store that only reads may be on a standby on purpose. One that is refused a write is not."""
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            # One that was made when no primary could be found serves out its time, or each retry would reconnect.
            if not (self._needs_primary and connection.is_read_only):
                connection.reuse_until = -math.inf
            self._needs_primary = True

    def _should_look_for_primary(self, connection: ConnectionState) -> bool:
        user_chose = "target_session_attrs" in self._address.parameters or "PGTARGETSESSIONATTRS" in os.environ
        return connection.is_read_only and self._needs_primary and not user_chose

    def _connect(self, parameters: Mapping[str, Any], within_s: float | None) -> Connection:
        connection = _SYNC.connect(**self._arguments(parameters, within_s))
        try:
            play(self._set_up(connection, within_s), connection.run)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _aconnect(self, parameters: Mapping[str, Any]) -> AsyncConnection:
        connection = await _ASYNC.connect(**self._arguments(parameters, None))
        try:
            await aplay(self._set_up(connection, None), connection.run)
        except BaseException:
            await connection.close()
            raise
        return connection

    def _arguments(self, parameters: Mapping[str, Any], within_s: float | None) -> dict[str, Any]:
        arguments = {**self._defaults, **parameters, "client_encoding": "utf8"}
        if within_s is not None:
            arguments["connect_timeout"] = max(2, math.ceil(within_s))
        # psycopg numbers what it prepares, and in a shared session a number may be another statement's.
        return arguments | {"autocommit": True, "prepare_threshold": None}

    def _set_up(self, connection: Connection | AsyncConnection, within_s: float | None) -> Script[None]:
        unwrap(check_postgres_version(connection.info.server_version))
        connection.silence_limit_s = within_s or self.silence_limit_s
        connection.mode = self._pooled  # which is safe anywhere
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


def _limit_reuse(connection: ConnectionState, began: float) -> None:
    """Connecting is slow past a host that does not answer, and should not then take most of a reader's time."""
    if connection.is_read_only:
        now = time.monotonic()
        connection.reuse_until = now + max(_READ_ONLY_REUSE_S, 2 * (now - began))


def _modes(busy_timeout_s: float) -> tuple[Mode, Mode]:
    lock_timeout = {"lock_timeout": min(max(1, round(busy_timeout_s * 1000)), _LONGEST_SETTING_MS)}
    thaw = {"idle_in_transaction_session_timeout": _FROZEN_AFTER_MS}
    session = {"default_transaction_isolation": "'read committed'", "plan_cache_mode": "force_generic_plan"}
    direct = Mode(
        pooler=False,
        setup=[_set("SET", {**lock_timeout, **_PLANNER, **session})],
        brackets=Brackets([_begin(thaw)], ["COMMIT"], ["ROLLBACK"]),
        # The user's SQL gets the server's planner, and no plan made under it is kept for ours.
        begin_for_user=_begin({**dict.fromkeys(_PLANNER, "DEFAULT"), "plan_cache_mode": "force_custom_plan"}),
    )
    pooled = Mode(
        pooler=True,
        setup=[],
        brackets=Brackets([_begin({**lock_timeout, **_PLANNER, **thaw})], ["COMMIT"], ["ROLLBACK"]),
        begin_for_user=_begin(lock_timeout),
    )
    return direct, pooled


def _begin(settings: Mapping[str, object]) -> str:
    return "BEGIN ISOLATION LEVEL READ COMMITTED;" + _set("SET LOCAL", settings)


def _set(command: str, settings: Mapping[str, object]) -> str:
    return "".join(f" {command} {name} TO {value};" for name, value in settings.items())
