import pytest

from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import DatabaseError
from alkstore_domain.store.schema_version import NO_SCHEMA, SchemaRevision, pending_migrations


def test_no_schema_is_before_every_revision():
    assert NO_SCHEMA == (0, 0)


@pytest.mark.parametrize(
    ("stored", "migrate", "pending"),
    [
        (NO_SCHEMA, True, [1, 2, 3]),
        (SchemaRevision(2, 1), True, [3]),
        (SchemaRevision(3, 1), False, []),
        (SchemaRevision(5, 3), False, []),
    ],
)
def test_the_missing_revisions_are_applied_and_a_newer_schema_is_usable(stored, migrate, pending):
    assert list(unwrap(pending_migrations(stored, 3, migrate=migrate))) == pending


@pytest.mark.parametrize(
    ("stored", "reason"),
    [(NO_SCHEMA, "does not exist"), (SchemaRevision(2, 1), "revision 2, not 3"), (SchemaRevision(5, 4), "upgrade")],
)
def test_an_unusable_schema_is_refused_with_the_reason(stored, reason):
    with pytest.raises(DatabaseError, match=reason):
        unwrap(pending_migrations(stored, 3, migrate=False))
