"""A WSGI application that uses its store at start-up, so that a server which loads it and then forks shares that."""

import json
import os
import time
from functools import partial

import alkstore

PATIENCE_S = 30

app = alkstore.App(os.environ["STORE_URL"], **json.loads(os.environ["STORE_OPTIONS"]))
if os.environ["STORE_AT_START"] == "used":
    app.store.queue("start-up").enqueue(0)
    app.store.queue("nothing").claim()
elif os.environ["STORE_AT_START"] == "in a transaction":
    (left_open := app.store.transaction()).__enter__()


def enqueue(number):
    return app.store.queue("jobs").enqueue(number)


def enqueue_many(count):
    app.store.queue("jobs").enqueue_many(range(count))


def yield_in_a_transaction(number):
    """The unique key is a lock that other requests wait for, on Postgres too."""
    with app.store.transaction() as tx:
        app.store.queue("turns").enqueue(0, unique_key="turn", tx=tx)
        time.sleep(0.01)
        return app.store.queue("jobs").enqueue(number, tx=tx)


def claim(_):
    return app.store.queue("jobs").claim(timeout=PATIENCE_S).job.worker_id


def echo(number):
    """Only this process's own watcher or listener can deliver it."""
    with app.store.listen(f"echo {number}") as listener:
        app.store.notify(f"echo {number}", number)
        return listener.recv(timeout=PATIENCE_S).payload


def in_greenlets(function, count):
    """They all start before any has finished waiting, which requests do only by chance."""
    import gevent

    return [greenlet.get() for greenlet in [gevent.spawn(function, number) for number in range(count)]]


yield_in_transactions = partial(in_greenlets, yield_in_a_transaction)
echoes = partial(in_greenlets, echo)


def application(environ, start_response):
    _, name, number = environ["PATH_INFO"].split("/")
    try:
        reply = {"value": globals()[name](int(number))}
    except Exception as error:
        reply = {"error": repr(error)}
    body = json.dumps({"process": os.getpid(), **reply}).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
