import json
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from alkstore_domain import formulas, units

VECTORS = json.loads((Path(__file__).parents[2] / "docs" / "test-vectors.json").read_text())


def at(text):
    return units.to_micros(datetime.fromisoformat(text))


@pytest.mark.parametrize("case", VECTORS["option"])
def test_option(case):
    assert formulas.resolve_option(case["enqueue"], case["queue"], case["default"]) == case["expected"]


@pytest.mark.parametrize("case", VECTORS["run_at"])
def test_run_at(case):
    assert formulas.resolve_run_at(case["delay"], case["run_at"]).given(case["now"]) == case["expected"]


@pytest.mark.parametrize("case", VECTORS["backoff"])
def test_backoff(case):
    assert formulas.backoff(case["base"], case["attempt"], case["draw"]) == case["expected"]


@pytest.mark.parametrize("case", VECTORS["boundaries"])
def test_boundaries(case):
    after = registered = at(case["registered"])
    for expected in case["expected"]:
        after = formulas.next_boundary(case["spec"], ZoneInfo(case["tz"]), after, registered)
        assert after == at(expected)


@pytest.mark.parametrize("case", VECTORS["catch_up"])
def test_catch_up(case):
    span = at(case["first_unfired"]), at(case["now"])
    due = formulas.due_boundaries(case["spec"], ZoneInfo(case["tz"]), *span, case["catch_up"])
    assert due == list(map(at, case["expected"]))
