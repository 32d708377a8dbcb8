"""Whether a library may use a stored schema."""

from typing import NamedTuple

from returns.result import Failure, Success

from alkstore_domain.decisions import Decision
from alkstore_domain.errors import DatabaseError


class SchemaRevision(NamedTuple):
    revision: int
    oldest_usable: int


NO_SCHEMA = SchemaRevision(0, 0)
# How long `open` waits for a migration that is held up. The wait is limited because the caller's own transaction may be
# what holds it up.
MIGRATION_PATIENCE_S = 60.0


def pending_migrations(stored: SchemaRevision, library: int, *, migrate: bool) -> Decision[range]:
    """The revisions to apply. A newer schema is fine until it says otherwise, so that rolling deploys work."""
    pending = range(stored.revision + 1, library + 1)
    if library < stored.oldest_usable:
        problem = (
            f"the schema is at revision {stored.revision} and needs a library that knows revision"
            f" {stored.oldest_usable}, but this one knows {library}; upgrade alkstore"
        )
    elif pending and not migrate:
        found = f"is at revision {stored.revision}, not {library}" if stored.revision else "does not exist"
        problem = (
            f"the alkstore schema {found}; run `alkstore migrate` (in Django, `manage.py migrate`),"
            " or open the store once with migrate=True"
        )
    else:
        return Success(pending)
    return Failure(DatabaseError(problem))
