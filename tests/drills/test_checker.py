"""Each check can fail."""

import pytest

from tests.drills.checker import History, violations

SOUND = History(
    promised=[("ship", 1)],
    applied=[("book", 2)],
    published=[(1, 7)],
    steps=[(2, "a"), (2, "a")],
    effects=[("ship", 1), ("book", 2)],
    stream=[(1, 7), (2, 8)],
    unfinished=[],
)


def test_a_sound_history_passes():
    assert violations(SOUND) == {}


@pytest.mark.parametrize(
    ("damage", "violation"),
    [
        ({"effects": [("book", 2)]}, "lost effect"),
        ({"effects": [("ship", 1)]}, "lost effect"),
        ({"effects": [*SOUND.effects, ("book", 2)]}, "doubled effect"),
        ({"applied": [("book", 2), ("book", 2)]}, "doubled effect"),
        ({"steps": [(2, "a"), (2, "b")]}, "lost step"),
        ({"stream": [(1, 8)]}, "lost event"),
        ({"stream": [(1, 7), (3, 8)]}, "gap in the stream"),
        ({"unfinished": [5]}, "stuck job"),
    ],
)
def test_each_kind_of_damage_is_found(damage, violation):
    assert list(violations(SOUND._replace(**damage))) == [violation]
