"""One listener's notifications, between the engine's thread and whoever receives them."""

import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from alkstore_app.runtime.procedures import Procedure, Sleep, Subscribe
from alkstore_domain import validation
from alkstore_domain.decisions import each, unwrap
from alkstore_domain.errors import Busy, Closed, InvalidArgument
from alkstore_domain.notifications import Wake, notification
from alkstore_domain.polling import MAX_POLL_S
from alkstore_domain.ports.engine import Engine, Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic, WakeCallback
from alkstore_domain.store.settings import Settings
from alkstore_domain.units import Duration
from alkstore_domain.values.codec import Codec

T = TypeVar("T")

_BUFFERED = 1024


class NotificationBuffer:
    """The engine's `Subscriber`, and its receivers' `Wakeups`. Each change is one atomic step, so it needs no lock."""

    first_poll_s = MAX_POLL_S
    names_topics = False

    def __init__(self, engine: Engine, codec: Codec[Any], channels: Collection[str]) -> None:
        self.channels = channels
        self._is_closed = False
        self._engine = engine
        self._codec = codec
        self._is_live = False
        self._waiting: deque[tuple[str, str]] = deque()
        self._missed: set[str] = set()
        self._receivers: set[WakeCallback] = set()

    def opened(self) -> None:
        self._is_live = True
        self.wake()

    def deliver(self, channel: str, payload: str) -> None:
        self._waiting.append((channel, payload))
        if len(self._waiting) > _BUFFERED:
            with suppress(IndexError):
                self._missed.add(self._waiting.popleft()[0])
        self.wake()

    def missed(self) -> None:
        self._missed.update(self.channels)
        self.wake()

    def wake(self) -> None:
        for wake in self._receivers.copy():
            wake(())

    def subscribe(self, topics: Collection[Topic], wake: WakeCallback) -> None:
        self._receivers.add(wake)

    def unsubscribe(self, wake: WakeCallback) -> None:
        self._receivers.discard(wake)

    def close(self) -> None:
        self._is_closed = True
        self._engine.subscriptions.disconnect(self)
        self.wake()

    def go_live(self, timeout_s: float) -> Procedure[None]:
        try:
            self._engine.subscriptions.connect(self)
            if not (yield from self._wait(lambda: self._is_live or None, timeout_s)):
                raise Busy("the listening connection was not ready within busy_timeout_s; try again")
        except BaseException:
            self.close()
            raise

    def receive(self, timeout: Duration | None) -> Procedure[Wake | None]:
        return self._wait(self._take, unwrap(validation.timeout_s(timeout)))

    def receive_until_closed(self) -> Procedure[Wake | None]:
        """The listener's own closing is an ordinary end. The store's is an error."""
        try:
            return (yield from self.receive(None))
        except Closed:
            if not self._is_closed:
                raise
            return None

    def _take(self) -> Wake | None:
        with suppress(KeyError):
            return Wake(self._missed.pop(), "null", self._codec, missed=True)
        with suppress(IndexError):
            return Wake(*self._waiting.popleft(), self._codec)
        return None

    def _wait(self, poll: Callable[[], T | None], timeout_s: float) -> Procedure[T | None]:
        deadline = time.monotonic() + timeout_s
        subscribed = False
        while True:
            self._engine.check_open()
            if self._is_closed:
                raise Closed("the listener is closed; call listen() again")
            if (found := poll()) is not None or (left := deadline - time.monotonic()) <= 0:
                return found
            yield Sleep(left) if subscribed else Subscribe((), self)
            subscribed = True


def open_buffer(engine: Engine, settings: Settings, channels: Collection[str]) -> Procedure[NotificationBuffer]:
    if not channels:
        raise InvalidArgument("listen() needs at least one channel")
    names = unwrap(each(validation.name("channel", name) for name in channels))
    buffer = NotificationBuffer(engine, Codec(settings.converter), set(names))
    # Even with busy_timeout_s=0, another thread has to get its turn.
    yield from buffer.go_live(max(settings.busy_timeout_s, MAX_POLL_S))
    return buffer


def notify(ports: Ports, codec: Codec[Any], channel: str, payload: object) -> Op[None]:
    return ports.notifier.send(unwrap(codec.encode(payload).bind(partial(notification, channel))))
