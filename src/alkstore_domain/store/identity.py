"""Identifies the database behind a connection."""

from typing import NamedTuple


class DatabaseIdentity(NamedTuple):
    """`name` is a SQLite file's real path, or `postgres:` and a database's name.

    Postgres names repeat from server to server, so `server` gives the port and the start time, which are the same by
    whatever address or pooler it is reached. A standby serves its primary's database, so it has no `server`.
    """

    name: str
    server: str | None = None

    def differs_from(self, other: "DatabaseIdentity") -> bool:
        """This is also true of one database before and after its server restarts."""
        return self.name != other.name or (None not in (self.server, other.server) and self.server != other.server)

    def __str__(self) -> str:
        return repr(self.name) if self.server is None else f"{self.name!r} ({self.server})"
