"""A nightly report keeps to local time across a clock change, and catches up after downtime.

python examples/schedules.py                    # a temporary SQLite file
python examples/schedules.py postgresql://...   # the same code on Postgres
"""

import sys
import tempfile
from datetime import UTC, datetime, timedelta

import alkstore
from alkstore.testing import ManualClock


def main(url):
    # A manual clock, so that days pass at once. A real program leaves it out and calls store.run_schedules().
    clock = ManualClock(datetime(2001, 3, 23, 12, tzinfo=UTC))
    with alkstore.open(url, clock=clock) as store:
        reports = store.queue("demo-reports")
        store.schedule("demo-nightly", "0 6 * * *", reports, "sales", tz="Europe/Berlin", catch_up=2)
        try:
            for days, story in [(1, "Winter time"), (1, "Summer time"), (5, "After five days with no scheduler")]:
                clock.advance(timedelta(days=days))
                print(f"{story}: {store.tick()} fired")
                for claim in reports.claims(timeout=0):
                    print(f"  {claim.payload} report for {claim.job.scheduled_for:%Y-%m-%d %H:%M} UTC")
                    claim.ack()
        finally:
            store.unschedule("demo-nightly")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1] if len(sys.argv) > 1 else f"{directory}/reports.db")
