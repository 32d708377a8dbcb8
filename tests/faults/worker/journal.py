"""How a test and its workers talk: handlers append notes to one file, and wait at gates that are files too."""

import json
import os
import time
from types import SimpleNamespace


class Journal:
    def __init__(self, folder):
        self.folder = folder
        self._path = folder / "journal"
        self._path.touch()

    def note(self, what, key=None):
        line = json.dumps({"what": what, "key": key, "pid": os.getpid(), "at": time.time()}) + "\n"
        # One unbuffered append, so that notes never interleave and survive SIGKILL.
        with self._path.open("ab", buffering=0) as file:
            file.write(line.encode())

    def notes(self, what=None, key=None):
        notes = [SimpleNamespace(**json.loads(line)) for line in self._path.read_text().split("\n")[:-1]]
        return [note for note in notes if what in (None, note.what) and key in (None, note.key)]

    def keys(self, what):
        return [note.key for note in self.notes(what)]

    def story(self, key):
        return [note.what for note in self.notes(key=key)]

    def open_gate(self, name="gate"):
        (self.folder / name).touch()

    def is_open(self, name="gate"):
        return (self.folder / name).exists()
