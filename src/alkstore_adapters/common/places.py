"""A semaphore for asyncio whose wait is bounded, and which sets no timer while there is room."""

import asyncio


class AsyncPlaces:
    def __init__(self, size: int) -> None:
        self._size = size
        self._semaphore = asyncio.Semaphore(size)
        self._holding_or_waiting = 0

    async def take(self, timeout_s: float) -> bool:
        self._holding_or_waiting += 1
        try:
            if self._holding_or_waiting <= self._size:
                return await self._semaphore.acquire()
            async with asyncio.timeout(timeout_s):
                return await self._semaphore.acquire()
        except BaseException as error:
            self._holding_or_waiting -= 1
            if isinstance(error, TimeoutError):
                return False
            raise

    def give_back(self) -> None:
        self._holding_or_waiting -= 1
        self._semaphore.release()

    def is_unused(self) -> bool:
        return self._holding_or_waiting == 0
