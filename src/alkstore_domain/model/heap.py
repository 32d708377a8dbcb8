"""An immutable priority queue: a leftist heap of tuples, with `None` for the empty one."""

from collections.abc import Iterator
from typing import Any, TypeAlias

# Its least entry, the length of its right spine, and its two subheaps.
Heap: TypeAlias = "tuple[Any, int, Heap, Heap] | None"


def push(heap: Heap, entry: Any) -> Heap:
    return _merge(heap, (entry, 1, None, None))


def pop(heap: Heap) -> tuple[Any, Heap]:
    assert heap is not None
    return heap[0], _merge(heap[2], heap[3])


def entries(heap: Heap) -> Iterator[Any]:
    """In no order."""
    pending = [heap]
    while pending:
        if (node := pending.pop()) is not None:
            yield node[0]
            pending += node[2:]


def _merge(one: Heap, other: Heap) -> Heap:
    if one is None or other is None:
        return one or other
    if other[0] < one[0]:
        one, other = other, one
    left, right = one[2], _merge(one[3], other)
    if left is None or (right is not None and left[1] < right[1]):
        left, right = right, left
    return one[0], 1 if right is None else right[1] + 1, left, right
