"""When a store ends, every kind of waiter and every later call hears of it."""

import pytest

from alkstore import Closed
from tests.support.waiting import in_background, start_waiting

pytestmark = pytest.mark.contract(version="1.0.0", adr=9)


@pytest.mark.parametrize(("engine", "ending"), [("sqlite", "closed"), ("postgres", "closed"), ("sqlite", "deleted")])
def test_every_waiter_and_later_call_gets_closed_with_the_reason(store, database, ending):
    stream, outbox, listener = store.stream("sales"), store.outbox("mail"), store.listen("news")
    held, iterated = store.try_lock("report", 3600), store.listen("news")

    def enter_lock():
        with store.lock("report"):
            pass

    waits = [
        lambda: list(stream.subscribe()),
        listener.recv,
        lambda: list(iterated),
        enter_lock,
        lambda: outbox.run(print),
        store.run_schedules,
    ]
    waiters = [*map(in_background, waits), start_waiting(store.queue("emails").claim, timeout=None)]

    if ending == "closed":
        store.close()
    else:
        database.path.unlink()

    later_calls = [
        lambda: stream.publish("x"),
        lambda: stream.read_since(0),
        lambda: stream.save_offset("totals", 1),
        lambda: store.notify("news"),
        lambda: store.listen("news"),
        lambda: store.try_lock("other", 60),
        lambda: held.renew(60),
        lambda: outbox.enqueue("x"),
        lambda: outbox.run_once(print),
        lambda: store.schedule("digest", "@daily", "emails"),
        *[stream.head, stream.consumers, held.release, store.schedules, store.tick],
    ]
    for call in [*(waiter.result for waiter in waiters), *waits, *later_calls]:
        with pytest.raises(Closed, match=ending):
            call()
    listener.close()
    iterated.close()
