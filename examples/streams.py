"""A bank publishes each deposit, and a consumer that crashes still adds each one up exactly once.

python examples/streams.py                    # a temporary SQLite file
python examples/streams.py postgresql://...   # the same code on Postgres
"""

import sys
import tempfile
from dataclasses import dataclass

import alkstore


@dataclass
class Deposit:
    amount: int


def add_up(store, deposits, crash_on=None):
    for event in deposits.subscribe("total", timeout=0):  # From the saved offset. With no timeout it stays live.
        with store.transaction() as tx:
            if deposits.save_offset("total", event.offset, expected=event.offset - 1, tx=tx):
                [(total,)] = tx.execute(f"UPDATE demo_total SET n = n + {event.payload.amount:d} RETURNING n")
                if event.payload.amount == crash_on:
                    raise RuntimeError(f"crashed while adding {crash_on}")
                print(f"added {event.payload.amount}, total {total}")


def main(url):
    with alkstore.open(url) as store:
        deposits = store.stream("demo-deposits", type=Deposit)
        deposits.reset_offset("total", deposits.head())  # Skips any earlier run's events.
        with store.transaction() as tx:
            tx.execute("CREATE TABLE demo_total (n INTEGER NOT NULL)")
            tx.execute("INSERT INTO demo_total VALUES (0)")
            deposits.publish_many([Deposit(10), Deposit(20), Deposit(30)], tx=tx)
        try:
            add_up(store, deposits, crash_on=20)
        except RuntimeError as error:
            print(f"{error}; events behind: {deposits.consumers()['total'].lag}")
            add_up(store, deposits)
        finally:
            print(f"events trimmed: {deposits.trim_to(deposits.head())}")
            with store.transaction() as tx:
                tx.execute("DROP TABLE demo_total")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1] if len(sys.argv) > 1 else f"{directory}/bank.db")
