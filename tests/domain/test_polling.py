from alkstore_domain.polling import PollBackoff


def sleeps(due_in_s, count):
    backoff, taken = PollBackoff(0.01), []
    for _ in range(count):
        seconds, backoff = backoff.next(due_in_s)
        taken.append(round(seconds, 6))
    return taken


def test_an_idle_waiter_slows_to_once_a_second():
    assert sleeps(None, 7) == [0.01, 0.03, 0.09, 0.27, 0.81, 1, 1]


def test_a_waiter_never_sleeps_past_what_is_due():
    assert sleeps(0.05, 4) == [0.01, 0.03, 0.05, 0.05]


def test_a_waiter_does_not_spin_on_a_row_that_another_holds():
    assert sleeps(0, 8) == [0.002, 0.006, 0.018, 0.054, 0.162, 0.486, 1, 1]
