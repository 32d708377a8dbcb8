"""A shop saves each order together with the job that emails its receipt.

python examples/orders.py                    # a temporary SQLite file
python examples/orders.py postgresql://...   # the same code on Postgres
"""

import multiprocessing
import sys
import tempfile
from dataclasses import dataclass

import alkstore


@dataclass
class Receipt:
    order: int
    to: str


def receipts_queue(store):
    return store.queue("demo-receipts", type=Receipt, max_attempts=3, backoff_base_s=0.1, done_retention_s=60)


def send(receipt, attempt):
    """Stands in for a mail server on a bad day."""
    if receipt.to.endswith(".invalid"):
        raise ConnectionError("no such domain")
    if receipt.to.startswith("bob") and attempt == 1:
        raise ConnectionError("mail server busy")
    return f"sent to {receipt.to}"


def worker(url):
    with alkstore.open(url) as store:
        for claim in receipts_queue(store).claims():  # Sleeps until any process commits a job.
            attempt = f"order {claim.payload.order}, attempt {claim.attempts}"
            try:
                outcome = send(claim.payload, claim.attempts)
            except ConnectionError as error:
                say("worker", f"{attempt}: {error}")
                claim.retry(str(error))  # Again after a backoff, or dead if that was the last attempt.
            else:
                say("worker", f"{attempt}: {outcome}")
                claim.ack(outcome)


def shop(store, placeholder):
    receipts = receipts_queue(store)

    def place_order(order, email, *, paid=True):
        with store.transaction() as tx:
            tx.execute(f"INSERT INTO demo_orders VALUES ({placeholder}, {placeholder})", (order, email))
            job_id = receipts.enqueue(Receipt(order, email), tx=tx)
            if not paid:
                raise ValueError("card declined")
        return job_id

    print("An order and its job commit together, and a second process wakes to work it.")
    job_id = place_order(1, "ada@example.com")
    say("shop", f"result: {receipts.wait_result(job_id, timeout=30)}")

    print("\nA rollback leaves neither.")
    try:
        place_order(2, "eve@example.com", paid=False)
    except ValueError as error:
        say("shop", f"order 2 rolled back: {error}")
    with store.transaction() as tx:
        say("shop", f"orders: {[order for (order,) in tx.execute('SELECT id FROM demo_orders')]}")
    say("shop", f"jobs for orders: {[job.payload.order for job in receipts.jobs()]}")

    print("\nA job that fails is retried.")
    job_id = place_order(3, "bob@example.com")
    say("shop", f"result: {receipts.wait_result(job_id, timeout=30)}")

    print("\nA job that keeps failing becomes a dead letter.")
    try:
        receipts.wait_result(place_order(4, "cy@example.invalid"), timeout=30)
    except alkstore.JobFailed as failure:
        say("shop", f"dead after {failure.job.attempts} attempts: {failure.job.last_error}")


def say(who, what):
    print(f"  {who:<6} | {what}")


def main(url):
    with alkstore.open(url) as store:
        with store.transaction() as tx:
            tx.execute("CREATE TABLE demo_orders (id INTEGER PRIMARY KEY, email TEXT NOT NULL)")
        process = multiprocessing.get_context("spawn").Process(target=worker, args=(url,))
        process.start()
        try:
            # The shop's own SQL is in its driver's style. Nothing else depends on the engine.
            shop(store, placeholder="%s" if url.startswith("postgres") else "?")
        finally:
            process.terminate()
            process.join()
            for state in ("pending", "processing", "done", "dead"):
                receipts_queue(store).purge(state)
            with store.transaction() as tx:
                tx.execute("DROP TABLE demo_orders")


sys.stdout.reconfigure(line_buffering=True)  # Both processes' lines stay in order, even in a pipe.

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1] if len(sys.argv) > 1 else f"{directory}/shop.db")
