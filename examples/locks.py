"""Three processes update one file in turn, and a fence tells a stale holder from the current one.

python examples/locks.py                    # a temporary SQLite file
python examples/locks.py postgresql://...   # the same code on Postgres
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import alkstore


def count_to_ten(url, counter):
    with alkstore.open(url) as store:
        for _ in range(10):
            with store.lock("demo-counter", timeout=30):  # Renewed in the background until the block ends.
                counter.write_text(str(int(counter.read_text()) + 1))


def main(url, counter):
    counter.write_text("0")
    with alkstore.open(url) as store:
        spawn = multiprocessing.get_context("spawn")
        processes = [spawn.Process(target=count_to_ten, args=(url, counter)) for _ in range(3)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        print(f"three processes each counted ten: {counter.read_text()}")

        stale = store.try_lock("demo-leader", 0.1)  # Nothing renews this one.
        with store.lock("demo-leader", timeout=30) as current:
            print(f"the next holder has a higher fence: {current.fence > stale.fence}")
            print(f"the stale holder can renew: {stale.renew(30)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1] if len(sys.argv) > 1 else f"{directory}/locks.db", Path(directory, "counter"))
