"""How often a store's own commits send a hint on Postgres."""

import pytest

from alkstore_adapters.postgres.wakeups.notifier import DEBOUNCE_S, WakeNotifier
from alkstore_domain.polling import PollBackoff
from alkstore_domain.ports.wakeups import Topic


def hinted(commits_ms):
    hints = WakeNotifier(None, "alkstore", enabled=True)
    return [ms for ms in commits_ms if hints._should_send(Topic("jobs", "q"), ms / 1000)]


@pytest.mark.parametrize(
    ("commits_ms", "expected"),
    [
        ([0, 11, 22, 33], [0, 11, 22, 33]),
        ([0, 5, 100, 111], [0, 100, 111]),
        (range(0, 100, 3), [0, 12, 54, 96]),
    ],
)
def test_only_a_busy_topic_is_quiet_for_longer(commits_ms, expected):
    assert hinted(commits_ms) == expected


def test_a_woken_waiters_second_look_finds_every_commit_that_sent_no_hint():
    first_s, pace = PollBackoff(DEBOUNCE_S).next(None)
    second_s, _ = pace.next(None)
    sent = hinted(commits_ms := range(1000))
    since_hint_ms = [ms - max(at for at in sent if at <= ms) for ms in commits_ms]
    assert DEBOUNCE_S * 1000 < max(since_hint_ms) <= (first_s + second_s) * 1000
