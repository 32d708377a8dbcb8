"""Waking on Postgres: LISTEN where there is a direct connection, and only the waiters' polls where not."""

import threading
from collections.abc import Collection

from alkstore_adapters.common.forking import keep_for_ever
from alkstore_adapters.common.hub import Hub
from alkstore_adapters.postgres.connecting import Connector
from alkstore_adapters.postgres.hints import QUIET_S
from alkstore_adapters.postgres.listener import Listener
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.ports.notifications import Subscriber
from alkstore_domain.ports.wakeups import Topic, WakeCallback


class PostgresWakeups:
    first_poll_s = QUIET_S

    def __init__(self, connector: Connector | None, hub: Hub, schema: str) -> None:
        self._connector = connector
        self._hub = hub
        self._schema = schema
        self._listener: Listener | None = None
        self._starting = threading.Lock()

    def poll_only(self) -> None:
        """Call before anyone waits."""
        self._connector = None

    def subscribe(self, topics: Collection[Topic], ring: WakeCallback) -> None:
        self._hub.subscribe(topics, ring)
        listener = self._listener or self._start()
        if listener is not None and not all(map(listener.hears, topics)):
            listener.nudge()

    def unsubscribe(self, ring: WakeCallback) -> None:
        self._hub.unsubscribe(ring)

    def connect(self, inbox: Subscriber) -> None:
        if self._connector is None:
            raise InvalidArgument("listen() needs a direct connection; behind a pooler, give listen_url= too")
        self._hub.connect(inbox)
        if (listener := self._start()) is not None:
            listener.nudge()

    def disconnect(self, inbox: Subscriber) -> None:
        self._hub.inboxes.discard(inbox)

    def stop(self) -> None:
        with self._starting:
            listener = self._listener
        if listener is not None:
            listener.stop()

    def after_fork_in_child(self) -> None:
        keep_for_ever(self._listener)
        self._listener = None
        self._starting = threading.Lock()
        if self._hub.inboxes:
            self._start()

    def _start(self) -> Listener | None:
        """Only with the first waiter, so that a producer holds no connection for it."""
        with self._starting:
            if self._listener is None and self._connector is not None and self._hub.closed_because is None:
                self._listener = Listener(self._connector, self._hub, self._schema)
            return self._listener
