"""More tasks for the same app: those that treat the process as their own, or whose outcomes are hard to store."""

import asyncio
import logging.config
import multiprocessing
import os
import signal
import time

import alkstore
from tests.faults.worker.handlers import app, journal, task, wait_at

LOGGING = {
    "root": {"handlers": {"mine": {"class": "logging.StreamHandler"}}, "root": {"handlers": ["mine"]}},
    "ours": {
        "handlers": {"mine": {"class": "logging.StreamHandler"}},
        "loggers": {"alkstore": {"handlers": ["mine"]}},
    },
    "neither": {"loggers": {"shop": {"level": "DEBUG"}}},
}


def configure_logging(which):
    logging.config.dictConfig({"version": 1, **LOGGING[which]})


if "APP_LOGGING" in os.environ:
    configure_logging(os.environ["APP_LOGGING"])


@task
def configure_logging_and_fail():
    configure_logging("root")
    raise ValueError("the card was declined")


@task
def large_result(key, megabytes):
    journal.note("start", key)
    wait_at("gate")
    return "x" * (megabytes * 10**6)


@task
def signal_a_child(number, at_once):
    forking = multiprocessing.get_context("fork")
    started = forking.Event()
    child = forking.Process(target=sleep_in_child, args=(started,))
    child.start()
    if not at_once:
        started.wait()
    os.kill(child.pid, number)
    child.join(10)
    code = child.exitcode
    child.kill()
    return code


def sleep_in_child(started):
    try:
        started.set()
        time.sleep(60)
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGINT)


@task
async def async_block(seconds):
    time.sleep(seconds)


@task
async def block_in_a_subtask(seconds):
    await asyncio.create_task(async_block(seconds), name="resize")


@task
def snooze_with_a_broken_delay():
    snooze = alkstore.Snooze(1)
    snooze.delay = "soon"
    raise snooze


@task
def prose_result() -> "the number of rows":  # noqa: F722
    journal.note("start", "prose")
    return 3


if __name__ == "__main__":
    app.run_worker(grace=30)
