"""Receives wake-ups and notifications, on one thread and one connection for the whole store."""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Collection
from contextlib import suppress

import psycopg

from alkstore_adapters.common.forking import leak
from alkstore_adapters.common.waiters import Lifecycle, WaiterRegistry
from alkstore_adapters.postgres.connection.base import Connection
from alkstore_adapters.postgres.connection.factory import ConnectionFactory
from alkstore_adapters.postgres.errors import first_line
from alkstore_adapters.postgres.wakeups.notifier import DEBOUNCE_S, channel, results_lock
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.ports.notifications import Subscriber
from alkstore_domain.ports.wakeups import Topic, WakeCallback

log = logging.getLogger("alkstore")

# How often a quiet connection is tested, and channels that no one waits on are dropped.
_CHECK_EVERY_S = 5.0
_FIRST_RECONNECT_S = 0.05
_MAX_RECONNECT_S = 1.0
_STOP_WAIT_S = 0.5


class PostgresWakeups(WaiterRegistry):
    """Without a direct connection there is no `factory` and no LISTEN, and waiters only poll."""

    first_poll_s = DEBOUNCE_S
    names_topics = True

    def __init__(self, lifecycle: Lifecycle, factory: ConnectionFactory | None, schema: str) -> None:
        super().__init__(lifecycle)
        self.factory = factory
        self._schema = schema
        self._thread: ListenThread | None = None
        self._starting = threading.Lock()

    def subscribe(self, topics: Collection[Topic], wake: WakeCallback) -> None:
        super().subscribe(topics, wake)
        thread = self._thread or self._start()
        if thread is not None and not all(map(thread.listens_to, topics)):
            thread.interrupt()

    def connect(self, subscriber: Subscriber) -> None:
        if self.factory is None:
            raise InvalidArgument("listen() needs a direct connection; behind a pooler, give listen_url= too")
        super().connect(subscriber)
        if (thread := self._start()) is not None:
            thread.interrupt()

    def stop(self) -> None:
        with self._starting:
            thread = self._thread
        if thread is not None:
            thread.stop()

    def after_fork_in_child(self) -> None:
        leak(self._thread)
        self._thread, self._starting = None, threading.Lock()
        if self.channels.wanted:
            self._start()

    def _start(self) -> "ListenThread | None":
        """The thread starts with the first waiter, so that a process that only enqueues holds no connection for it."""
        with self._starting:
            if self._thread is None and self.factory is not None and self.lifecycle.closed_because is None:
                self._thread = ListenThread(self.factory, self, self._schema)
            return self._thread


class ListenThread:
    def __init__(self, factory: ConnectionFactory, waiters: WaiterRegistry, schema: str) -> None:
        self._factory = factory
        self._waiters = waiters
        self._lifecycle = waiters.lifecycle
        self._schema = schema
        self._channels: dict[Topic, str] = {}
        self._topics: dict[str, Topic] = {}
        self._received: list[tuple[str, str]] = []
        self._connection: Connection | None = None
        self._interrupts, self._interrupter = socket.socketpair()
        self._interrupter.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="alkstore-listener", daemon=True)
        self._thread.start()

    def listens_to(self, topic: Topic) -> bool:
        return topic in self._channels

    def interrupt(self) -> None:
        """End the thread's sleep, so that it reads the waiters' topics again."""
        with suppress(OSError):  # already interrupted, or closed
            self._interrupter.send(b"!")

    def stop(self) -> None:
        """Call once the store is closed. A thread that is stuck on a silent server ends by itself later."""
        self.interrupt()
        self._thread.join(_STOP_WAIT_S)

    def _run(self) -> None:
        try:
            with self._interrupts, self._interrupter, selectors.DefaultSelector() as selector:
                selector.register(self._interrupts, selectors.EVENT_READ)
                self._stay_connected(selector)
        except Exception as error:
            log.exception("closing the store: the listener failed")
            self._lifecycle.close(f"the listener failed: {error!r}")

    def _stay_connected(self, selector: selectors.BaseSelector) -> None:
        backoff = _FIRST_RECONNECT_S
        while self._lifecycle.closed_because is None:
            try:
                self._connection = self._factory.connect()
                self._listen(self._connection, selector)
            except psycopg.Error as error:
                if self._connection is not None:
                    self._factory.note_failure(self._connection, error)
                if self._channels:  # only a LISTEN counts as success, because a standby accepts the connection
                    backoff = _FIRST_RECONNECT_S
                if backoff == _FIRST_RECONNECT_S and self._lifecycle.closed_because is None:
                    log.warning("waiters poll until the listener reconnects: %s", first_line(error))
                self._channels, self._topics = {}, {}
                self._sleep(selector, backoff)
                backoff = min(backoff * 2, _MAX_RECONNECT_S)

    def _listen(self, connection: Connection, selector: selectors.BaseSelector) -> None:
        descriptor = connection.pgconn.socket
        selector.register(descriptor, selectors.EVENT_READ)
        try:
            connection.add_notify_handler(lambda note: self._received.append((note.channel, note.payload)))
            self._listen_to_new_topics(connection)
            self._waiters.channels.missed()  # whatever was sent while no connection listened
            check_at, interrupted = time.monotonic() + _CHECK_EVERY_S, True
            while self._lifecycle.closed_because is None:
                if time.monotonic() >= check_at:
                    self._drop_unused_channels(connection)
                    interrupted = True  # a waiter may have come for a channel just as it was dropped
                    check_at = time.monotonic() + _CHECK_EVERY_S
                if interrupted:
                    self._listen_to_new_topics(connection)
                self._dispatch(connection)
                self._waiters.channels.admit()
                interrupted = self._sleep(selector, check_at - time.monotonic())
        finally:
            selector.unregister(descriptor)
            connection.close()

    def _drop_unused_channels(self, connection: Connection) -> None:
        had_results = _has_results(self._channels)
        unwanted = [self._channels.pop(topic) for topic in self._channels.keys() - self._wanted()]
        for name in unwanted:
            del self._topics[name]
        connection.run("".join(f"UNLISTEN {name};" for name in unwanted))
        if had_results and not _has_results(self._channels):
            connection.run(f"SELECT pg_advisory_unlock_shared({results_lock(self._schema)})")

    def _listen_to_new_topics(self, connection: Connection) -> None:
        pending = self._waiters.channels.pending()
        new = {topic: channel(self._schema, topic) for topic in self._wanted() - self._channels.keys()}
        if new or pending:
            # Even with no new channel, the round trip brings in what was sent before the new subscribers came.
            connection.run("".join(f"LISTEN {name};" for name in new.values()))
            if _has_results(new) and not _has_results(self._channels):
                connection.run(f"SELECT pg_advisory_lock_shared({results_lock(self._schema)})")
            self._channels.update(new)
            self._topics.update({name: topic for topic, name in new.items()})
            self._waiters.wake(set(new), matched=False)  # a commit before the LISTEN sent them nothing

    def _wanted(self) -> set[Topic]:
        return self._waiters.topics() | {Topic("channel", name) for name in self._waiters.channels.names()}

    def _dispatch(self, connection: Connection) -> None:
        connection.pgconn.consume_input()
        while (note := connection.pgconn.notifies()) is not None:
            self._received.append((note.relname.decode(), note.extra.decode()))
        received, self._received = self._received, []
        woken = set()
        for name, payload in received:
            topic = self._topics.get(name)
            if topic is not None and topic.kind == "channel":
                self._waiters.channels.deliver(topic.name, payload)
            elif topic is not None:
                woken.add(topic)
        if woken:
            self._waiters.wake(woken, matched=True)

    def _sleep(self, selector: selectors.BaseSelector, seconds: float) -> bool:
        interrupted = any(key.fileobj is self._interrupts for key, _ in selector.select(seconds))
        if interrupted:
            self._interrupts.recv(4096)
        return interrupted


def _has_results(topics: Collection[Topic]) -> bool:
    return any(topic.kind == "results" for topic in topics)
