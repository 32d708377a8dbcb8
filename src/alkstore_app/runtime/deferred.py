"""`asyncio`, imported at its first use. With `ssl` and `subprocess` it is slow to load, and sync code never needs it.

A module that a sync enqueue loads takes `asyncio` from here, and quotes the annotations that name it.
"""

from typing import TYPE_CHECKING

__all__ = ["asyncio"]

if TYPE_CHECKING:
    import asyncio
else:

    class _Asyncio:
        def __getattr__(self, name):
            import asyncio

            self.__dict__ = vars(asyncio)  # so later reads, of which each async job makes one, skip this method
            return getattr(asyncio, name)

    asyncio = _Asyncio()
