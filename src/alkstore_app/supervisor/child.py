"""One worker process, under the supervisor."""

import asyncio
import importlib
import logging
import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections.abc import Coroutine, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from alkstore_app.app import BaseApp, registry_of
from alkstore_app.execution.log import summary
from alkstore_app.runtime.events import StopEvent
from alkstore_app.runtime.loggers import enable_loggers, log, worker_log
from alkstore_app.worker.options import WorkerOptions
from alkstore_app.worker.signals import handle_stop_signals
from alkstore_app.worker.worker import Worker
from alkstore_domain.errors import AlkstoreError, InvalidArgument, error_text
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.worker.supervision import EXIT_TIMEOUT_S, Message


class ChildConfig(NamedTuple):
    app: str
    options: WorkerOptions
    log_level: str


class ParentPipe:
    """The child's end of its pipe to the supervisor."""

    def __init__(self, pipe: Connection, timed_out: Sequence[JobRow]) -> None:
        self._pipe = pipe
        self._sending = threading.Lock()
        self.timed_out = timed_out

    def send(self, message: Message) -> None:
        with self._sending, suppress(OSError):  # the supervisor has died, and we are stopping
            self._pipe.send(message)


def work(config: ChildConfig, pipe: Connection, timed_out: Sequence[JobRow]) -> None:
    link, stop = ParentPipe(pipe, timed_out), StopEvent()
    handle_stop_signals(stop.set)
    threading.Thread(target=_follow_parent, args=(stop, config.options.grace_s), daemon=True).start()
    try:
        app = load_app(config.app)
        configure_logging(config.log_level)
        if os.environ.get("ALKSTORE_URL") not in (None, "", registry_of(app).provider.url()):
            worker_log.warning("the app names its own database, so --url and $ALKSTORE_URL do not apply")
        with closing(app), asyncio.Runner() as runner:
            try:
                _run(runner.get_loop(), Worker(registry_of(app), config.options, link).run(stop))
                link.send("finished")
            finally:
                link.send("exiting")
    except Exception as error:
        if not isinstance(error, AlkstoreError):
            traceback.print_exc()  # a fault in the user's own code, which they need to see
        message = str(error) if isinstance(error, AlkstoreError) else summary(error)
        link.send(InvalidArgument(message) if isinstance(error, InvalidArgument) else AlkstoreError(message))
        sys.exit(1)


def _run(loop: asyncio.AbstractEventLoop, worker: Coroutine[object, object, None]) -> None:
    """A task's SystemExit or KeyboardInterrupt stops the loop. It is restarted, so that the task's awaiter gets it."""
    task = loop.create_task(worker)
    while not task.done():
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_until_complete(task)
    task.result()


def _follow_parent(stop: StopEvent, grace_s: float) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    stop.set()
    time.sleep(grace_s + EXIT_TIMEOUT_S)
    os._exit(1)


def load_app(path: str) -> BaseApp:
    module_name, _, attribute = path.partition(":")
    if module_name.endswith(".py") or not all(part.isidentifier() for part in (*module_name.split("."), attribute)):
        raise InvalidArgument(f"{path!r} is not an import path; write module:attribute, such as shop.tasks:app")
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise InvalidArgument(f"cannot import {module_name!r}; run this in the folder that holds it") from None
    app = getattr(module, attribute, None)
    if not isinstance(app, BaseApp):
        found = [name for name, value in vars(module).items() if isinstance(value, BaseApp)]
        hint = f"did you mean {module_name}:{found[0]}?" if found else "define one with alkstore.App(url)"
        raise InvalidArgument(f"{path!r} is not an alkstore.App; {hint}")
    return app


def configure_logging(level: str) -> None:
    """An app that has set up logging keeps its handlers."""
    console = logging.StreamHandler()
    console.addFilter(_has_no_handler_of_its_own)
    console.setFormatter(_ConsoleFormatter("%(asctime)s %(levelname)-7s [%(process)d] %(message)s"))
    logging.basicConfig(level=level, handlers=[console])
    log.setLevel(level)
    enable_loggers()


def _has_no_handler_of_its_own(record: logging.LogRecord) -> bool:
    """Where the app has given our loggers a handler, the console would print each of their lines a second time."""
    return not any(logger.handlers for logger in (log, worker_log) if f"{record.name}.".startswith(f"{logger.name}."))


class _ConsoleFormatter(logging.Formatter):
    """A traceback holds users' text. Indented and escaped, it cannot pass for a log line or steer a terminal."""

    def formatException(self, ei: Any) -> str:
        lines = error_text(ei[1]).split("\n")
        return "\n".join("    " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
