"""A contender that loses the race for a lock, and freezes before its transaction ends, keeps that row locked."""

import pytest

import alkstore

TTL_S = 1


@pytest.mark.parametrize("api", ["sync"])
def test_one_locked_row_does_not_cost_a_store_its_other_locks(open_store, database):
    store, rival = open_store(), open_store()
    frozen_contender = database.connect()

    with store.lock("contested", ttl=TTL_S), store.lock("other", ttl=TTL_S):
        frozen_contender.execute(f"SELECT FROM {database.table('locks')} WHERE name = 'contested' FOR UPDATE")
        try:
            with pytest.raises(alkstore.Timeout), rival.lock("other", timeout=2 * TTL_S):
                pass
        finally:
            frozen_contender.rollback()
