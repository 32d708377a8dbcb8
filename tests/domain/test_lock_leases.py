import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.locks import LockLease, lock_lease, wait_for_lock


def test_a_lease_lasts_a_positive_time():
    assert unwrap(lock_lease("l", 7, 1.5)) == LockLease("l", 7, 1_500_000)
    with pytest.raises(InvalidArgument, match=r"^ttl must"):
        unwrap(lock_lease("l", 7, 0))


@pytest.mark.parametrize(("expires_at", "wait"), [(None, 0), (9, 0), (10, 0), (13, 3)])
def test_a_waiter_sleeps_until_the_expiry(expires_at, wait):
    assert wait_for_lock(expires_at, 10) == wait
