"""Whether LISTEN works through a pooler. It does in session mode, and a pooler does not say which mode it is in."""

import secrets
from contextlib import closing

import psycopg

from alkstore_adapters.postgres.connecting import Connector
from alkstore_adapters.postgres.connections import Connection

_BACKEND = "SELECT pg_backend_pid()"
_LOOKS = 3
_WAIT_S = 2.0


def keeps_sessions(connection: Connection, connector: Connector) -> bool:
    try:
        with closing(connector.connect(_WAIT_S)) as other:
            # In this order, because a LISTEN could stay behind in a session that is shared.
            return _has_own_backend(connection, other) and _hears(connection, other)
    except psycopg.Error:  # it has no second session to give, or leads to a standby, and neither tells its mode
        return True


def _has_own_backend(connection: Connection, other: Connection) -> bool:
    ours = [connection.run(_BACKEND) for _ in range(_LOOKS)]
    return ours.count(ours[0]) == _LOOKS and all(other.run(_BACKEND) != ours[0] for _ in range(_LOOKS))


def _hears(connection: Connection, other: Connection) -> bool:
    """Two quiet poolers behind one address pass the first test, if each has one of our connections."""
    channel = f"alkstore_{secrets.token_hex(16)}"
    connection.run(f"LISTEN {channel}")
    try:
        other.run(f"NOTIFY {channel}")
        return bool(list(connection.notifies(timeout=_WAIT_S, stop_after=1)))
    finally:
        connection.run(f"UNLISTEN {channel}")
