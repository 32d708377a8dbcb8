"""`payloads-1.0.0.json` holds the text that 1.0.0 wrote for each value. Never rewrite it: old workers read these."""

import json
from pathlib import Path

import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.values.codec import Codec
from tests.support.values import STORED

FROZEN = json.loads(Path(__file__).with_name("payloads-1.0.0.json").read_text())


@pytest.mark.parametrize("name", STORED)
def test_a_value_is_stored_as_the_text_that_1_0_0_stored_and_that_text_still_decodes(name):
    kind, value = STORED[name]
    codec = Codec(type=kind)
    assert unwrap(codec.encode(value)) == FROZEN[name]
    assert unwrap(codec.decode(FROZEN[name])) == (json.loads(FROZEN[name]) if kind is None else value)
