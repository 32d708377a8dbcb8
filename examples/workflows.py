"""A trip is booked in parallel, waits for a manager's approval, and is undone if a booking or the approval fails.

python examples/workflows.py                    # a temporary SQLite file
python examples/workflows.py postgresql://...   # the same code on Postgres
"""

import logging
import sys
import tempfile
from dataclasses import dataclass
from datetime import timedelta

import alkstore
from alkstore.testing import ManualClock

app = alkstore.App()
PRICES = {"flight": 420, "hotel": 310, "car": 95}


@dataclass
class Booking:
    item: str
    price: int


@app.task(queue="demo-trips")
def reserve(item: str) -> Booking:
    """Stands in for a supplier's API."""
    if item not in PRICES:
        raise alkstore.Fail(f"no {item} is available")
    print(f"  reserved the {item}")
    return Booking(item, PRICES[item])


def release(booking: Booking) -> None:
    print(f"  released the {booking.item}")


def ask_manager(total: int) -> None:
    print(f"  asked the manager to approve {total}")


@app.task(queue="demo-trips")
def book_trip(items: list[str]) -> str:
    """It runs again from the top after each wait. Every effect is in a step or a child, so none is repeated."""
    job = alkstore.current_job()
    children = job.spawn("reserve", reserve, [{"item": item} for item in items])
    results = job.join("reserved", children, return_exceptions=True)
    bookings = [result for result in results if isinstance(result, Booking)]

    def call_off(why: str) -> str:
        for booking in reversed(bookings):
            job.step(f"release {booking.item}", release, booking)
        return f"called off: {why}"

    for result in results:
        if isinstance(result, alkstore.JobFailed):
            return call_off(f"{result.job.last_error}")
    job.step("ask", ask_manager, sum(booking.price for booking in bookings))
    try:
        approved = job.receive("approval", type=bool, timeout=timedelta(days=3))
    except alkstore.Timeout:
        return call_off("no answer in three days")
    return "booked" if approved else call_off("refused")


def start(story, items):
    print(story)
    trip = book_trip.enqueue(items)
    app.drain()
    return trip


def finish(trip):
    app.drain()
    print(f"  {trip.result(timeout=0)}")
    print(f"  recorded: {', '.join(step.name for step in trip.steps())}")


def main(url):
    # A manual clock and drain(), so that days pass at once. A real program leaves them out and runs `alkstore worker`.
    clock = ManualClock()
    with app.override(url, clock=clock):
        try:
            trip = start("The manager approves.", ["flight", "hotel"])
            print(f"  waiting for: {trip.job().waiting_for}")
            trip.send("approval", True)
            finish(trip)

            trip = start("\nThe manager is away.", ["flight", "car"])
            clock.advance(timedelta(days=3))
            finish(trip)

            finish(start("\nOne booking fails.", ["hotel", "yacht"]))
        finally:
            app.store.find_jobs(queue="demo-trips").purge()


if __name__ == "__main__":
    logging.getLogger("alkstore").setLevel(logging.CRITICAL)  # The failure above is on purpose.
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1] if len(sys.argv) > 1 else f"{directory}/trips.db")
