from datetime import UTC, datetime

import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument, InvalidName
from alkstore_domain.streams import (
    ConsumerStats,
    EventRow,
    OffsetUpdate,
    StreamEvent,
    consumer_stats,
    reset_offset,
    save_offset,
)
from alkstore_domain.values.codec import Codec


@pytest.mark.parametrize(
    ("to", "expected", "lowest", "highest"), [(5, None, 0, 4), (0, None, 0, -1), (5, 2, 2, 2), (5, 5, 5, 4)]
)
def test_saving_moves_only_forward_and_only_from_what_is_expected(to, expected, lowest, highest):
    assert unwrap(save_offset("s", "c", to, expected)) == OffsetUpdate("s", "c", to, lowest, highest)


def test_resetting_moves_from_anywhere():
    assert unwrap(reset_offset("s", "c", 3)) == OffsetUpdate("s", "c", 3, 0, 2**63 - 1)


@pytest.mark.parametrize(
    ("arguments", "blamed"), [(("", 1, None), "consumer"), (("c", -1, None), "offset"), (("c", 1, -1), "expected")]
)
def test_a_bad_save_is_refused_by_name(arguments, blamed):
    with pytest.raises((InvalidArgument, InvalidName), match=f"^{blamed} must"):
        unwrap(save_offset("s", *arguments))


@pytest.mark.parametrize(("saved", "lag"), [(2, 3), (5, 0), (9, 0)])
def test_lag_is_never_negative(saved, lag):
    assert consumer_stats(saved, 5) == ConsumerStats(saved, lag)


def test_an_event_reads_its_row_and_is_equal_whichever_codec_read_it():
    row = EventRow("s", 4, "k", 2_000_000, "[1]")
    event = StreamEvent(row, Codec())
    assert (event.payload, event.created_at) == ([1], datetime.fromtimestamp(2, UTC))
    assert repr(event) == "StreamEvent(stream='s', offset=4, key='k')"
    assert event == StreamEvent(row, object())
