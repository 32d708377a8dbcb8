"""Roles and defaults that an administrator may have chosen."""

import pytest

import alkstore
from tests.support.waiting import in_background


def url_for_new_role(database):
    role = database.user_schema
    database.execute(f"CREATE ROLE {role} LOGIN")
    return role, database.url.replace("//postgres@", f"//{role}@")


def test_a_role_without_ddl_rights_uses_a_current_schema(open_store, database):
    open_store().close()
    role, url = url_for_new_role(database)
    database.execute(f"GRANT USAGE ON SCHEMA {database.schema} TO {role}")
    database.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {database.schema} TO {role}")
    database.execute(f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA {database.schema} TO {role}")

    store = open_store(url)
    queue = store.queue("jobs")
    job_ids = queue.enqueue_many(range(2))

    assert [claim.id for claim in queue.claim_batch(2) if claim.ack()] == job_ids
    store.maintain()


def test_a_role_without_ddl_rights_is_told_why_it_cannot_migrate(open_store, database):
    _, url = url_for_new_role(database)

    with pytest.raises(alkstore.DatabaseError, match="permission denied"):
        open_store(url)


def test_the_owner_of_an_empty_schema_migrates_without_rights_on_the_database(open_store, database):
    role, url = url_for_new_role(database)
    database.execute(f"CREATE SCHEMA {database.schema} AUTHORIZATION {role}")

    queue = open_store(url).queue("jobs")

    assert queue.enqueue("work") == queue.claim().id


def test_a_serializable_default_does_not_reach_our_transactions(open_store, database):
    role, url = url_for_new_role(database)
    database.execute(f"GRANT CREATE ON DATABASE postgres TO {role}")
    database.execute(f"ALTER ROLE {role} SET default_transaction_isolation = serializable")
    stores = [opening.result() for opening in [in_background(open_store, url) for _ in range(4)]]
    job_ids = stores[0].queue("jobs").enqueue_many(range(200))

    def drain(store):
        return [claim.id for claim in store.queue("jobs").claims(timeout=0) if claim.ack()]

    workers = [in_background(drain, store) for store in stores]

    assert sorted(job_id for worker in workers for job_id in worker.result()) == job_ids
    with stores[0].transaction() as tx:
        assert tx.execute("SHOW transaction_isolation") == [("read committed",)]
