"""With Redis as its broker, and no other setting."""

import os

from celery import Celery

from bench import defaults
from bench.workload import DRAINED_AT_DEFAULTS, PAYLOAD

WORKER = ("celery", "--app", f"{__name__}:app", "worker")

app = Celery()
noop = app.task(name="noop")(defaults.noop)


def connect(url):
    os.environ["CELERY_BROKER_URL"] = url  # the worker inherits it
    return noop.delay


def enqueue_one(url):
    return defaults.enqueue_one(connect(url))


def drain(url):
    send = connect(url)
    for _ in range(DRAINED_AT_DEFAULTS):
        send(**PAYLOAD)
    return defaults.drain(WORKER, DRAINED_AT_DEFAULTS)


def latency(url):
    return defaults.latency(WORKER, connect(url))
