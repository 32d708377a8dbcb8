import pytest

from alkstore_domain.jobs.meta import MAX_META_BYTES, read_meta
from alkstore_domain.jobs.options import NewJob, with_optional_meta
from tests.domain.rows import job_row


@pytest.mark.parametrize(
    ("fields", "follows"),
    [
        pytest.param({}, True, id="due at once"),
        pytest.param({"created_at": 1}, True, id="due in the past"),
        pytest.param({"run_at": 1, "first_run_at": 1}, False, id="delayed"),
        pytest.param({"attempts": 2}, False, id="rescued"),
        pytest.param({"run_at": 1}, False, id="snoozed"),
        pytest.param({"history": "[{}]"}, False, id="requeued"),
        pytest.param({"is_workflow": True}, False, id="woken"),
    ],
)
def test_only_the_first_attempt_of_a_job_that_was_due_at_once_follows_its_enqueue(fields, follows):
    assert job_row(**fields).follows_its_enqueue is follows


def test_optional_meta_replaces_nothing_and_skips_only_what_does_not_fit():
    job = with_optional_meta(NewJob("q", meta='{"own":1}'), {"own": "2", "large": "x" * MAX_META_BYTES, "small": "3"})
    assert read_meta(job.meta) == {"own": 1, "small": "3"}
