"""Publishers that overlap and roll back, and a consumer that is killed again and again."""

import itertools
import random
import signal
import time
from contextlib import suppress

from tests.support.processes import release_together, wait_at_gate
from tests.support.waiting import PATIENCE_S, wait_until

SEED = 4104
APIS = ("sync", "async")
BUSY_TIMEOUT_S = 60
PUBLISHERS = 8
TRANSACTIONS_EACH = 60
KILLS = 20
EVENTS_PER_KILL = 50
END = "end"


class Abandoned(Exception):
    pass


def publish_in_transactions(parent, address, publisher):
    """Returns the payloads of each transaction that committed."""
    chance = random.Random(SEED + publisher)
    numbers = itertools.count()
    committed = []
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        stream = store.stream("events")
        wait_at_gate(parent)
        for _ in range(TRANSACTIONS_EACH):
            payloads = [[publisher, next(numbers)] for _ in range(chance.randint(1, 10))]
            if chance.random() < 0.2:
                stream.publish_many(payloads)
                committed.append(payloads)
                continue
            with suppress(Abandoned):
                with store.transaction() as tx:
                    stream.publish(payloads[0], tx=tx)
                    # So that the transactions commit in another order than they began.
                    time.sleep(chance.random() * 0.003)
                    stream.publish_many(payloads[1:], tx=tx)
                    if chance.random() < 0.25:
                        raise Abandoned
                committed.append(payloads)
    return committed


def read_live(parent, address):
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        events = store.stream("events").subscribe(timeout=PATIENCE_S)
        wait_at_gate(parent)
        seen = []
        for event in events:
            if event.payload == END:
                return seen
            seen.append((event.offset, event.payload))
    raise AssertionError(f"the stream went quiet after {len(seen)} events")


def apply_events(parent, address):
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        stream = store.stream("events")
        for event in stream.subscribe("ledger"):
            with store.transaction() as tx:
                if stream.save_offset("ledger", event.offset, expected=event.offset - 1, tx=tx):
                    time.sleep(0.0005)  # Most kills should land between the offset and its effect.
                    tx.execute(f"INSERT INTO applied VALUES ({event.offset}, {event.payload})")


def test_live_subscribers_see_exactly_the_committed_events_in_one_order(sync_address, children):
    with sync_address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        stream = store.stream("events")
        subscribers = [children.start(read_live, sync_address.using(api)) for api in APIS]
        publishers = [
            children.start(publish_in_transactions, sync_address.using(APIS[publisher % 2]), publisher)
            for publisher in range(PUBLISHERS)
        ]
        release_together(subscribers + publishers)
        committed = [child.result() for child in publishers]
        end_offset = stream.publish(END)
        first, second = [child.result() for child in subscribers]
        replay = [(event.offset, event.payload) for event in stream.read_since(0, limit=end_offset - 1)]

    transactions = sum(map(len, committed))
    events = sum(len(payloads) for own in committed for payloads in own)
    assert transactions < PUBLISHERS * TRANSACTIONS_EACH, "nothing was rolled back"
    assert first == second == replay
    assert [offset for offset, _ in first] == list(range(1, events + 1))
    for publisher, own in enumerate(committed):
        assert [payload for _, payload in first if payload[0] == publisher] == list(itertools.chain(*own))
    print(f"{events} events, {transactions} commits, {PUBLISHERS * TRANSACTIONS_EACH - transactions} rollbacks")


def test_a_consumer_that_is_killed_repeatedly_applies_each_event_once(database, sync_address, children):
    chance = random.Random(SEED)
    # No key, so that an event applied twice shows as a second row.
    database.execute("CREATE TABLE applied (event BIGINT, amount INTEGER)")
    amounts = []

    def wait_for_offset(offset):
        wait_until(lambda: not consumer.alive or stream.get_offset("ledger") >= offset, interval=0.002)
        assert consumer.alive, consumer.stderr

    with sync_address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        stream = store.stream("events")
        for life in range(KILLS):
            # A batch for each life, so that however fast the consumer is, every life has work.
            milestone = len(amounts) + chance.randint(1, EVENTS_PER_KILL // 2)
            amounts += [chance.randint(1, 1000) for _ in range(EVENTS_PER_KILL)]
            stream.publish_many(amounts[-EVENTS_PER_KILL:])
            consumer = children.start(apply_events, sync_address.using(APIS[life % 2]))
            wait_for_offset(milestone)
            assert consumer.kill() == -signal.SIGKILL, consumer.stderr
        consumer = children.start(apply_events, sync_address)
        wait_for_offset(len(amounts))
        assert stream.consumers()["ledger"].lag == 0

    assert database.execute("SELECT event, amount FROM applied ORDER BY event") == list(enumerate(amounts, 1))
    print(f"{len(amounts)} events, {KILLS} kills")
