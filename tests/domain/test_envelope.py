import pytest

from alkstore_domain.jobs.envelope import called_by, task_of
from alkstore_domain.jobs.options import Alike, NewJob, runs_of_alike

CALL = '{"task":"send","kwargs":{}}'


@pytest.mark.parametrize(
    ("payload", "task", "called"),
    [
        (CALL, "send", "send"),
        ('{"task":"send"}', None, "send"),
        ('{"task":"send","kwargs":[]}', None, None),
        ('[{"task":"send","kwargs":{}}]', None, None),
    ],
)
def test_a_job_has_a_task_only_if_its_payload_has_kwargs_but_a_worker_needs_none(payload, task, called):
    assert (task_of(payload), called_by(payload)) == (task, called)


def test_a_queues_payloads_name_their_own_tasks_and_a_tasks_keep_its_name():
    assert [job.task for job in NewJob("q").with_payloads(["1", CALL])] == [None, "send"]
    assert [job.task for job in NewJob("q", source="task", task="own").with_payloads([CALL])] == ["own"]


def test_plain_payloads_stay_one_batch():
    assert NewJob("q").with_payloads(["1", "2"]) == Alike(NewJob("q"), ["1", "2"])


def test_jobs_that_differ_only_in_their_payloads_form_one_run():
    jobs = [NewJob("q", payload="1"), NewJob("q", payload="2"), NewJob("q", meta="{}", payload="3")]
    assert [list(run) for run in runs_of_alike(jobs)] == [jobs[:2], jobs[2:]]
    assert runs_of_alike(NewJob("q").with_payloads([])) == []
    (run,) = runs_of_alike(batch := NewJob("q").with_payloads(["1", "2"]))
    assert run is batch
