"""With a URL, and no other setting."""

import os

import alkstore
from bench import defaults
from bench.workload import DRAINED_AT_DEFAULTS, PAYLOAD

WORKER = ("alkstore", "worker", f"{__name__}:app")

app = alkstore.App()
noop = app.task(name="noop")(defaults.noop)


def connect(url):
    os.environ["ALKSTORE_URL"] = url  # the worker inherits it
    app.open()
    return noop.enqueue


def enqueue_one(url):
    return defaults.enqueue_one(connect(url))


def drain(url):
    connect(url)
    noop.enqueue_many([PAYLOAD] * DRAINED_AT_DEFAULTS)
    return defaults.drain(WORKER, DRAINED_AT_DEFAULTS)


def latency(url):
    return defaults.latency(WORKER, connect(url))
