"""Replays the shim's log, and makes the files that a power cut could leave at any point in it."""

import struct
from typing import NamedTuple

WRITE, TRUNCATE, SYNC, UNLINK, NOTE = range(5)
DATABASE, WAL, JOURNAL, DIRECTORY = range(4)
SUFFIXES = {DATABASE: "", WAL: "-wal", JOURNAL: "-journal"}
SECTOR = 512
HEADER = struct.Struct("4q")


class Record(NamedTuple):
    kind: int
    file: int
    offset: int
    data: bytes


def read_log(path):
    records = []
    with path.open("rb") as log:
        while header := log.read(HEADER.size):
            *fields, size = HEADER.unpack(header)
            records.append(Record(*fields, log.read(size)))
    return records


class File:
    def __init__(self):
        self.synced, self.unsynced = bytearray(), []

    def sync(self):
        for record in self.unsynced:
            _apply(self.synced, record)
        self.unsynced.clear()

    def after_power_cut(self, kept, chance):
        """Each unsynced change survives with the probability `kept`, and is otherwise dropped or torn."""
        content = self.synced.copy()
        for record in self.unsynced:
            if chance.random() < kept:
                _apply(content, record)
            elif kept and record.kind == WRITE and chance.random() < 0.5:
                for piece in _torn(record, chance):
                    _apply(content, piece)
        return content


class Disk:
    def __init__(self):
        # The directory as last synced, and then after each file that was created or deleted since.
        self._listings = [{}]

    def play(self, record):
        files = self._listings[-1]
        if record.kind == NOTE:
            return
        if record.file == DIRECTORY:
            self._listings = [files]
        elif record.kind == UNLINK:
            self._listings.append({name: file for name, file in files.items() if name != record.file})
        else:
            if record.file not in files:
                self._listings.append(files := {**files, record.file: File()})
            if record.kind == SYNC:
                files[record.file].sync()
            else:
                files[record.file].unsynced.append(record)

    def cut_power(self, path, kept, chance):
        for name, file in chance.choice(self._listings).items():
            path.with_name(path.name + SUFFIXES[name]).write_bytes(file.after_power_cut(kept, chance))

    def database_as_written(self):
        file = self._listings[-1][DATABASE]
        content = file.synced.copy()
        for record in file.unsynced:
            _apply(content, record)
        return content


def _apply(content, record):
    content.extend(bytes(max(0, record.offset - len(content))))
    if record.kind == TRUNCATE:
        del content[record.offset :]
    else:
        content[record.offset : record.offset + len(record.data)] = record.data


def _torn(record, chance):
    """In each sector the write arrives, is missing or leaves noise. As SQLite assumes, no byte outside it changes."""
    start, end = record.offset, record.offset + len(record.data)
    while start < end:
        stop = min(end, start - start % SECTOR + SECTOR)
        data = record.data[start - record.offset : stop - record.offset]
        if (fate := chance.random()) < 0.6:
            yield record._replace(offset=start, data=data if fate < 0.5 else chance.randbytes(len(data)))
        start = stop
