"""alkstore's two loggers. Users' text is logged with `%r`, so that it cannot break a line or steer a terminal."""

import logging

log = logging.getLogger("alkstore")
worker_log = logging.getLogger("alkstore.worker")


def enable_loggers() -> None:
    """By default `dictConfig` and `fileConfig` disable every logger that exists, and so ours, unasked."""
    log.disabled = worker_log.disabled = False
