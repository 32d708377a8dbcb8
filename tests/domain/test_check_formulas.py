"""The harness can fail, and says where in the smallest terms."""

import os
import subprocess
import sys
from datetime import UTC
from types import SimpleNamespace

import pytest
from hypothesis.configuration import storage_directory

from alkstore import InvalidArgument
from alkstore.testing import check_formulas
from alkstore_domain import formulas
from alkstore_domain.formulas import backoff, due_boundaries, next_boundary, resolve_run_at


def ours_but(**replaced):
    return SimpleNamespace(**vars(formulas) | replaced)


def zero_is_not_given(enqueue, queue, default):
    return enqueue or queue or default


def run_at_beats_delay(delay, run_at):
    return resolve_run_at(delay if run_at is None else None, run_at)


def doubles_too_soon(base, attempt, draw):
    return backoff(base, attempt + 1, draw)


def rounds_in_floats(base, attempt, draw):
    ceiling = min(3600 * 10**6, base << min(attempt - 1, 40))
    return int(ceiling / 2 + draw * ceiling / 2)


def not_strictly_later(spec, zone, after, phase):
    return next_boundary(spec, zone, after - 1, phase)


def drifts(spec, zone, after, phase):
    return next_boundary(spec, zone, after, after)


def keeps_the_oldest(spec, zone, first, now, catch_up):
    return due_boundaries(spec, zone, first, now, 64)[:catch_up]


def fires_twice_in_a_repeated_hour(spec, zone, after, phase):
    return next_boundary(spec.replace("0-23", "*"), zone, after, phase)


def accepts_reboot(spec, zone, after, phase):
    return next_boundary(spec.replace("@reboot", "@daily"), UTC if spec == "@reboot" else zone, after, phase)


@pytest.mark.parametrize(
    ("function", "wrong", "counterexample"),
    [
        ("resolve_option", zero_is_not_given, r"\(None, 0, 1\) gave 1, but must give 0"),
        ("resolve_run_at", run_at_beats_delay, r"\(0, 1\).given\(0\) gave 1, but must give 0"),
        ("backoff", doubles_too_soon, r"\(1, 1, 0.0\) gave 1, but must give 0"),
        ("backoff", rounds_in_floats, r"\(1, 1, 0.9999999999999999\) gave 1, but must give 0"),
        ("next_boundary", not_strictly_later, r"\('@every 1s', \S+, 0, 0\) gave 0, but must give 1000000"),
        ("next_boundary", drifts, r"\('@every 1s', \S+, 0, 1\) gave 1000000, but must give 1"),
        (
            "due_boundaries",
            keeps_the_oldest,
            r"\('@every 1s', \S+, 0, 1000000, 1\) gave \[0\], but must give \[1000000\]",
        ),
        ("next_boundary", fires_twice_in_a_repeated_hour, r"\('\d+ 0-23 \* \* \*', \S+Berlin.*"),
        ("next_boundary", accepts_reboot, r"\('@reboot', .* but must raise InvalidArgument"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_subtle_mistake_gives_a_small_counterexample(function, wrong, counterexample):
    with pytest.raises(AssertionError, match=rf"^{function}{counterexample}\nThe rule: "):
        check_formulas(ours_but(**{function: wrong}))


def test_a_crash_is_a_counterexample_with_its_cause():
    with pytest.raises(AssertionError, match=r"^resolve_option\(None, None, 0\) raised ZeroDivisionError") as raised:
        check_formulas(ours_but(resolve_option=lambda *_: 1 / 0))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_missing_functions_are_named():
    with pytest.raises(AssertionError, match=r"lacks backoff, due_boundaries$"):
        check_formulas(ours_but(backoff=None, due_boundaries=None))


@pytest.mark.parametrize("examples", [0, -1, 1.5, True, None])
def test_a_check_of_no_examples_is_refused(examples):
    with pytest.raises(InvalidArgument, match="examples must"):
        check_formulas(formulas, examples=examples)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ImportError, match=r"pip install 'alkstore\[testing\]'"):
        check_formulas(formulas)


def test_the_callers_hypothesis_folder_is_put_back():
    before = storage_directory().path
    check_formulas(formulas, examples=1)
    assert storage_directory().path == before


PROGRAM = """
import sys
from alkstore.testing import check_formulas
from alkstore_domain import formulas

assert "hypothesis" not in sys.modules
check_formulas(formulas, examples=5)
formulas.backoff = lambda base, attempt, draw: 0
try:
    check_formulas(formulas)
except AssertionError as error:
    print(error)
"""


def test_it_imports_hypothesis_late_prints_nothing_and_leaves_no_files(tmp_path):
    command = [sys.executable, "-W", "error", "-c", PROGRAM]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert (ran.stderr, ran.stdout.count("\n"), ran.stdout[:8]) == ("", 1, "backoff(")
    assert list(tmp_path.iterdir()) == []
