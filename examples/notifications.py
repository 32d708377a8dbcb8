"""A cache hears from another process which prices have changed.

python examples/notifications.py                    # a temporary SQLite file
python examples/notifications.py postgresql://...   # the same code on Postgres
"""

import multiprocessing
import sys
import tempfile
from contextlib import suppress

import alkstore


def change_prices(url):
    with alkstore.open(url) as store:
        with suppress(ValueError), store.transaction() as tx:
            store.notify("demo-prices", "coffee", tx=tx)
            raise ValueError("rolled back, so no one hears of it")
        with store.transaction() as tx:
            store.notify("demo-prices", "tea", tx=tx)  # Sent when this commits.


def main(url):
    cache = {"coffee": 3, "tea": 2}
    with alkstore.open(url) as store, store.listen("demo-prices") as listener:  # Live from here on.
        print(f"cached: {cache}")
        process = multiprocessing.get_context("spawn").Process(target=change_prices, args=(url,))
        process.start()
        wake = listener.recv(timeout=30)
        if wake.missed:  # After a reconnect or an overflow, anything may have changed.
            cache.clear()
        else:
            print(f"changed: {wake.payload}")
            del cache[wake.payload]
        print(f"cached: {cache}")
        process.join()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1] if len(sys.argv) > 1 else f"{directory}/prices.db")
