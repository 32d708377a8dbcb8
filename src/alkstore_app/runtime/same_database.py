"""Notices that `tx=` is a connection to another database, where no worker of this store would find its jobs."""

import threading
from contextlib import closing, suppress
from typing import TypeVar

from alkstore_app.runtime.loggers import log
from alkstore_domain.errors import AlkstoreError, InvalidArgument
from alkstore_domain.ports.engine import Engine
from alkstore_domain.ports.runner import Op
from alkstore_domain.store.identity import DatabaseIdentity

T = TypeVar("T")


class SameDatabaseCheck:
    def __init__(self, engine: Engine, *, overrides: bool) -> None:
        self._engine = engine
        self._overrides = overrides
        self._identify = engine.ports.introspection.identity
        self._known_identity = engine.ports.introspection.known_identity
        self._seen: set[DatabaseIdentity] = set()

    def before(self, op: Op[T], tx: object) -> Op[T]:
        """The engine asks each connection only once, so this adds no statement to later calls."""
        return op if self._known_identity(tx) in self._seen else self._check_then(op)

    def _check_then(self, op: Op[T]) -> Op[T]:
        if (found := (yield from self._identify())) not in self._seen:
            self._compare(found)
        return (yield from op)

    def _compare(self, found: DatabaseIdentity) -> None:
        own = self._engine.identity
        if self._overrides and found.name != own.name:
            # Otherwise a test whose ORM was not pointed at the test's database would leave jobs in the real one.
            raise InvalidArgument(
                f"tx= is a connection to {found.name!r}, but app.override() has put the app on {own.name!r};"
                " point both at one database"
            )
        self._seen.add(found)
        if found.name != own.name:
            _warn(found, own)
        elif found.differs_from(own):
            # The caller's transaction must not wait for a connection, since it may hold a pooler's last one.
            threading.Thread(target=self._compare_again, args=(found,), name="alkstore-identity", daemon=True).start()

    def _compare_again(self, found: DatabaseIdentity) -> None:
        """The store's server may only have restarted, or failed over, since the store was opened."""
        with suppress(AlkstoreError), closing(self._engine.runner()) as runner:
            if found.differs_from(own := runner.run(self._identify())):
                _warn(found, own)


def _warn(found: DatabaseIdentity, own: DatabaseIdentity) -> None:
    log.warning(
        "tx= is a connection to %s, but the store is on %s. What is written with it goes to the first,"
        " where this store's workers and readers do not look; point both at one database",
        found,
        own,
    )
