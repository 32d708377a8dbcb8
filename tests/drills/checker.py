"""Compares what the processes were told with what the database holds at the end."""

from collections import Counter, defaultdict
from typing import NamedTuple


class History(NamedTuple):
    promised: list  # (kind, order): the effects that acknowledged enqueues, signals and events must lead to
    applied: list  # (kind, order): the effects whose commit returned
    published: list  # (offset, order), as publish returned it
    steps: list  # (order, value), as a step returned it, on each replay
    effects: list  # (kind, order): the rows
    stream: list  # (offset, order)
    unfinished: list  # the jobs that are pending, processing or dead


def violations(history):
    """The name of each broken guarantee -> its first few pieces of evidence."""
    values = defaultdict(set)
    for order, value in history.steps:
        values[order].add(value)
    evidence = {
        "lost effect": sorted({*history.promised, *history.applied} - set(history.effects)),
        "doubled effect": _repeated(history.effects) + _repeated(history.applied),
        "lost step": [order for order, seen in values.items() if len(seen) > 1],
        "lost event": sorted(set(history.published) - set(history.stream)),
        "gap in the stream": [event for place, event in enumerate(history.stream, 1) if event[0] != place],
        "stuck job": history.unfinished,
    }
    return {name: found[:5] for name, found in evidence.items() if found}


def _repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]
