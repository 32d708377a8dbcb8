"""`alkstore worker --reload`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from alkstore._extras import needing


@contextmanager
def watching_source(changed: Callable[[], None]) -> Iterator[None]:
    """Calls `changed`, from a thread, whenever a Python file under the current folder changes."""
    with needing("reload", "--reload"):
        from watchfiles import PythonFilter, watch
    stop = threading.Event()

    def run() -> None:
        for _ in watch(Path.cwd(), watch_filter=PythonFilter(), stop_event=stop, ignore_permission_denied=True):
            changed()

    thread = threading.Thread(target=run, name="alkstore-reload")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
