"""The three calls of Linux's inotify.

`inotify_simple` starts a subprocess to find libc. Under gevent that is a fork, whose hooks would wait for the very
`open` that caused it.
"""

import ctypes
import io
import os

MODIFY, ATTRIB, MOVE_SELF = 0x2, 0x4, 0x800

_libc = ctypes.CDLL(None, use_errno=True)


class Inotify(io.FileIO):
    """`read` returns the events so far, or `None` if there are none."""

    def __init__(self) -> None:
        super().__init__(_checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)))

    def add_watch(self, path: str, mask: int) -> int:
        return _checked(_libc.inotify_add_watch(self.fileno(), os.fsencode(path), mask))

    def rm_watch(self, watch: int) -> None:
        _checked(_libc.inotify_rm_watch(self.fileno(), watch))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return result
