"""What alkstore needs of a Postgres server, and how error text fits a database whose encoding is not Unicode."""

from collections.abc import Callable

from returns.result import Failure, Success

from alkstore_domain.decisions import Decision
from alkstore_domain.errors import MAX_ERROR_BYTES, DatabaseError

OLDEST_POSTGRES = 13
_CUT = "\n[...]\n"


def check_postgres_version(number: int) -> Decision[int]:
    """`number` is as in `server_version_num`: 130004 is 13.4. Returns the major version."""
    major = number // 10_000
    if major < OLDEST_POSTGRES:
        needs = f"alkstore needs {OLDEST_POSTGRES} or later; upgrade the server"
        return Failure(DatabaseError(f"the server is Postgres {major}, and {needs}"))
    return Success(major)


def escaped(text: str, is_storable: Callable[[str], bool]) -> str:
    """Escapes can take a text past its limit again. Either end may hold the cause, so then the middle is cut."""
    escapes = {ord(char): ascii(char)[1:-1] for char in set(text) if not is_storable(char)}
    encoded = text.translate(escapes).encode()
    if len(encoded) > MAX_ERROR_BYTES:
        half = (MAX_ERROR_BYTES - len(_CUT)) // 2
        encoded = encoded[:half] + _CUT.encode() + encoded[-half:]
    return encoded.decode(errors="ignore")
