"""A finished run: what the processes were told, beside what the database holds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tests.chaos.flow_history import Flows, gather_flows


class Order(NamedTuple):
    """The user's row. Its transaction also enqueued `job` and published an event."""

    id: int
    job: int
    unique_key: str | None = None


class Effect(NamedTuple):
    """The row that a handler wrote in the transaction of its ack."""

    job: int
    order: int
    attempt: int


class Start(NamedTuple):
    job: int
    order: int
    attempt: int


class Hold(NamedTuple):
    """A span in which its holder certainly had a job, a key or a lock: neither let go nor past its lease."""

    what: str
    since: float
    until: float
    fence: int | None = None


class Event(NamedTuple):
    offset: int
    payload: int


@dataclass(frozen=True)
class History:
    confirmed: set[int]  # orders whose commit returned
    rolled_back: set[int]  # an order in neither set had its answer lost, and may be there or not
    announced: set[int]  # payloads published outside any transaction, whatever the outcome
    numbered: list[Event]  # those of them for which publish returned an offset
    starts: list[Start]
    acked: list[Start]  # attempts whose commit returned
    holds: list[Hold]
    readings: list[tuple[int, Event]]  # a live subscriber's position, and the event it was given next
    orders: list[Order]
    effects: list[Effect]
    stream: list[Event]
    projections: list[Event]  # the consumer's rows, in the order it wrote them
    unfinished: list[int]  # jobs that are still in the queue
    flows: Flows


def gather(entries, database, store):
    let_go = {}
    for holder, at in entries["let go"]:
        let_go.setdefault(holder, at)
    return History(
        confirmed={order for batch in entries["committed"] for order in batch},
        rolled_back={order for batch in entries["rolled back"] for order in batch},
        announced={payload for (payload,) in entries["announced"]},
        numbered=[Event(*entry) for entry in entries["numbered"]],
        starts=[Start(*entry) for entry in entries["started"]],
        acked=[Start(*entry) for entry in entries["acked"]],
        holds=[
            Hold(what, since, min(deadline, let_go.get(holder, math.inf)), fence)
            for holder, what, since, deadline, fence in entries["held"]
        ],
        readings=[(position, Event(*event)) for position, *event in entries["read"]],
        orders=[Order(*row) for row in database.execute("SELECT id, job, unique_key FROM orders")],
        effects=[Effect(*row) for row in database.execute("SELECT job, order_id, attempt FROM effects")],
        stream=[Event(event.offset, event.payload) for event in store.stream("orders").subscribe(timeout=0)],
        projections=[Event(*row) for row in database.execute("SELECT event, payload FROM projections ORDER BY turn")],
        unfinished=[job.id for job in store.queue("orders").jobs()],
        flows=gather_flows(entries, database, store),
    )
