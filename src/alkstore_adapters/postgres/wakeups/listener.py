"""One thread and one connection that listen for the whole store."""

import logging
import selectors
import socket
import threading
import time
from contextlib import suppress

import psycopg

from alkstore_adapters.common.hub import Hub
from alkstore_adapters.postgres.connecting import Connector
from alkstore_adapters.postgres.connections import Connection
from alkstore_adapters.postgres.errors import first_line
from alkstore_adapters.postgres.hints import channel
from alkstore_domain.ports.wakeups import Topic

log = logging.getLogger("alkstore")

# How often a quiet connection is tested, and channels that no one waits on are dropped.
_REVIEW_S = 5.0
_FIRST_RECONNECT_S = 0.05
_LAST_RECONNECT_S = 1.0
_STOP_WAIT_S = 0.5


class Listener:
    def __init__(self, connector: Connector, hub: Hub, schema: str) -> None:
        self._connector = connector
        self._hub = hub
        self._schema = schema
        self._channels: dict[Topic, str] = {}
        self._topics: dict[str, Topic] = {}
        self._heard: list[tuple[str, str]] = []
        self._connection: Connection | None = None
        self._nudges, self._nudger = socket.socketpair()
        self._nudger.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="alkstore-listener", daemon=True)
        self._thread.start()

    def hears(self, topic: Topic) -> bool:
        return topic in self._channels

    def nudge(self) -> None:
        """Have the thread look at the hub again."""
        with suppress(OSError):  # already nudged, or closed
            self._nudger.send(b"!")

    def stop(self) -> None:
        """Call once the hub is closed. A thread that is stuck on a silent server ends by itself later."""
        self.nudge()
        self._thread.join(_STOP_WAIT_S)

    def _run(self) -> None:
        try:
            with self._nudges, self._nudger, selectors.DefaultSelector() as selector:
                selector.register(self._nudges, selectors.EVENT_READ)
                self._stay_connected(selector)
        except Exception as error:
            log.exception("closing the store: the listener failed")
            self._hub.close(f"the listener failed: {error!r}")

    def _stay_connected(self, selector: selectors.BaseSelector) -> None:
        backoff = _FIRST_RECONNECT_S
        while self._hub.closed_because is None:
            try:
                self._connection = self._connector.connect()
                self._listen(self._connection, selector)
            except psycopg.Error as error:
                if self._connection is not None:
                    self._connector.note_failure(self._connection, error)
                if self._channels:  # connecting is no success yet, since a standby then refuses LISTEN
                    backoff = _FIRST_RECONNECT_S
                if backoff == _FIRST_RECONNECT_S and self._hub.closed_because is None:
                    log.warning("waiters poll until the listener reconnects: %s", first_line(error))
                self._channels, self._topics = {}, {}
                self._sleep(selector, backoff)
                backoff = min(backoff * 2, _LAST_RECONNECT_S)

    def _listen(self, connection: Connection, selector: selectors.BaseSelector) -> None:
        descriptor = connection.pgconn.socket
        selector.register(descriptor, selectors.EVENT_READ)
        try:
            connection.add_notify_handler(lambda note: self._heard.append((note.channel, note.payload)))
            self._follow_hub(connection)
            self._hub.inboxes.missed()  # whatever was sent while no connection listened
            review_at, nudged = time.monotonic() + _REVIEW_S, True
            while self._hub.closed_because is None:
                if time.monotonic() >= review_at:
                    self._review(connection)
                    nudged = True  # a waiter may have come for a channel just as it was dropped
                    review_at = time.monotonic() + _REVIEW_S
                if nudged:
                    self._follow_hub(connection)
                self._dispatch(connection)
                self._hub.inboxes.admit()
                nudged = self._sleep(selector, review_at - time.monotonic())
        finally:
            selector.unregister(descriptor)
            connection.close()

    def _review(self, connection: Connection) -> None:
        unwanted = [self._channels.pop(topic) for topic in self._channels.keys() - self._wanted()]
        for name in unwanted:
            del self._topics[name]
        connection.run("".join(f"UNLISTEN {name};" for name in unwanted))

    def _follow_hub(self, connection: Connection) -> None:
        arrivals = self._hub.inboxes.arrivals()
        new = {topic: channel(self._schema, topic) for topic in self._wanted() - self._channels.keys()}
        if new or arrivals:
            # Even with no new channel, the round trip brings in what was sent before the arrivals came.
            connection.run("".join(f"LISTEN {name};" for name in new.values()))
            self._channels.update(new)
            self._topics.update({name: topic for topic, name in new.items()})
            self._hub.ring(set(new), named=False)  # for commits made before now

    def _wanted(self) -> set[Topic]:
        return self._hub.topics() | {Topic("channel", name) for name in self._hub.inboxes.channels()}

    def _dispatch(self, connection: Connection) -> None:
        connection.pgconn.consume_input()
        while (note := connection.pgconn.notifies()) is not None:
            self._heard.append((note.relname.decode(), note.extra.decode()))
        heard, self._heard = self._heard, []
        hinted = set()
        for name, payload in heard:
            topic = self._topics.get(name)
            if topic is not None and topic.kind == "channel":
                self._hub.inboxes.deliver(topic.name, payload)
            elif topic is not None:
                hinted.add(topic)
        if hinted:
            self._hub.ring(hinted, named=True)

    def _sleep(self, selector: selectors.BaseSelector, seconds: float) -> bool:
        nudged = any(key.fileobj is self._nudges for key, _ in selector.select(seconds))
        if nudged:
            self._nudges.recv(4096)
        return nudged
