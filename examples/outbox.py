"""A webhook goes out only if its transaction commits, and is retried until it arrives.

python examples/outbox.py                    # a temporary SQLite file
python examples/outbox.py postgresql://...   # the same code on Postgres
"""

import logging
import sys
import tempfile
import threading
from contextlib import suppress

import alkstore


def main(url):
    stop = threading.Event()

    def post(claim):
        """Stands in for an HTTP call to a partner on a bad day."""
        if claim.attempts == 1:
            print(f"attempt 1: {claim.payload} refused")
            raise ConnectionError("503 Service Unavailable")  # Raising retries the message.
        print(f"attempt {claim.attempts}: {claim.payload} delivered")
        stop.set()

    with alkstore.open(url) as store:
        webhooks = store.outbox("demo-webhooks", backoff_base_s=0.1)
        with suppress(ValueError), store.transaction() as tx:
            webhooks.enqueue({"order": 1}, tx=tx)
            raise ValueError("rolled back, so it is never sent")
        with store.transaction() as tx:
            webhooks.enqueue({"order": 2}, tx=tx)

        webhooks.run(post, stop=stop)
        print(f"messages left: {len(webhooks.queue.jobs())}")


if __name__ == "__main__":
    logging.getLogger("alkstore").setLevel(logging.ERROR)  # The failure above is on purpose.
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1] if len(sys.argv) > 1 else f"{directory}/outbox.db")
