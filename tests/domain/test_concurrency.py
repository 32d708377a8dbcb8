from alkstore_domain.limits import concurrency
from alkstore_domain.limits.concurrency import Admission, Candidate, KeyRecheck, Partition, admit
from tests.domain.rows import job_row

JOBS = [job_row(id=1), job_row(id=2, concurrency_key="a", claim_expires_at=50)]


def test_the_free_slots_are_what_is_left_of_the_limit():
    assert [Partition("a", 2).free_slots(running) for running in range(4)] == [2, 1, 0, 0]


def test_each_candidate_is_admitted_or_its_partition_is_full_or_contended():
    candidates = [
        Candidate(1, "a", 2),
        Candidate(2, "a", 2),
        Candidate(3, "b", 1),
        Candidate(4, None, None),
        Candidate(5, "a", 3),
    ]
    running = {"a": 1}
    assert admit(candidates, running, 9) == Admission([1, 4, 5], {"a": 3}, {Partition("a", 2)}, {Partition("b", 1)})
    assert running == {"a": 1}


def test_a_job_is_limited_only_with_both_a_key_and_a_limit():
    assert admit([Candidate(1, "a", None), Candidate(2, None, 1)], {}, 9).admitted == [1, 2]


def test_nothing_is_looked_at_past_the_nth_admission():
    assert admit([Candidate(1, None, None), Candidate(2, "b", 1), Candidate(3, None, None)], {}, 1) == Admission(
        [1], {}, set(), set()
    )


def test_completing_frees_a_slot_now_and_deleting_frees_it_at_the_deadline():
    assert concurrency.rechecks_after_change(JOBS) == [KeyRecheck("q", "a", 2, 0, None)]
    assert concurrency.rechecks_after_delete(JOBS) == [KeyRecheck("q", "a", 2, 7, 50)]


def test_one_claim_locks_at_most_a_thousand_keys():
    candidates = [Candidate(n, str(n // 2), 1) for n in range(2004)]
    assert concurrency.within_key_budget(candidates) == candidates[:2000]
    assert concurrency.within_key_budget(candidates[:2000]) == candidates[:2000]
