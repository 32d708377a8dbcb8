"""Notifications on Postgres are its own NOTIFY."""

from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.port import SqlPort
from alkstore_adapters.postgres.hints import channel
from alkstore_domain.notifications import Notification
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic


class PostgresNotifier(SqlPort):
    def __init__(self, sql: Catalog, schema: str) -> None:
        super().__init__(sql)
        self._schema = schema

    def send(self, notification: Notification) -> Op[None]:
        name = channel(self._schema, Topic("channel", notification.channel))
        yield self._sql["notify"](channel=name, payload=notification.payload)

    def prune(self) -> Op[None]:
        """The server keeps nothing that it has delivered."""
        yield from ()
