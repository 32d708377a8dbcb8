"""What the processes say they did. It goes through a pipe, which neither SIGKILL nor a full disk can tear."""

import json
import os
import threading
from collections import Counter, defaultdict


class Pen:
    """A process's end of the journal."""

    def __init__(self, path, author):
        self._descriptor = os.open(path, os.O_WRONLY)
        self._author = author

    def __call__(self, kind, *values):
        # One write of under PIPE_BUF bytes is atomic.
        os.write(self._descriptor, json.dumps([self._author, kind, values]).encode() + b"\n")


class Journal:
    """Collects inside its `with` block."""

    def __init__(self, path):
        os.mkfifo(path)
        self.path = path
        self.entries = defaultdict(list)
        self.tally = Counter()  # by (author, kind)
        self._pipe = os.open(path, os.O_RDWR)  # As a writer too, so that the pipe outlives any process.
        self._thread = threading.Thread(target=self._collect, daemon=True)

    def count(self, kind):
        return len(self.entries[kind])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        os.write(self._pipe, b"\n")
        self._thread.join()

    def _collect(self):
        with open(self._pipe, "rb") as lines:
            for line in iter(lines.readline, b"\n"):
                author, kind, values = json.loads(line)
                self.entries[kind].append(tuple(values))
                self.tally[author, kind] += 1
