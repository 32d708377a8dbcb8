"""Making a file safe to use in a child that inherited an idle connection to it.

SQLite keeps one record of a file's locks for the whole process. A child inherits the record but not the locks, so
its new connections take none. The parent would then believe itself the last user, and delete the WAL on closing.
"""

import os
from contextlib import suppress

# What an idle connection in WAL mode holds, as (length, start): https://sqlite.org/walformat.html
_SHARED_RANGE = 510, 0x40000002
_SHM_IN_USE = 1, 128

Identity = tuple[int, int]


def retake_idle_locks(database: Identity | None, shm: Identity | None, *, surely_open: bool) -> bool:
    """Take the locks that the record claims. Returns false if the parent has already deleted the WAL.

    `surely_open` says that a connection was inherited. If this `shm` is then not open, the inherited one was deleted.
    """
    import fcntl  # where there is fork, there is fcntl

    descriptors = _open_descriptors()
    if database not in descriptors or shm not in descriptors:
        return not surely_open
    try:
        fcntl.lockf(descriptors[database], fcntl.LOCK_SH, *_SHARED_RANGE)
        fcntl.lockf(descriptors[shm], fcntl.LOCK_SH, *_SHM_IN_USE)
    except OSError:
        return False
    return os.fstat(descriptors[shm]).st_nlink > 0


def _open_descriptors() -> dict[Identity | None, int]:
    descriptors: dict[Identity | None, int] = {}
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # the descriptor that listed the folder is closed by now
                status = os.fstat(descriptor)
                descriptors[status.st_dev, status.st_ino] = descriptor
    return descriptors
