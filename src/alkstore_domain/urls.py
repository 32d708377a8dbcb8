"""Which database a URL means. No message here repeats the URL, which may hold a password."""

import re

from attrs import field, frozen

from alkstore_domain.errors import InvalidArgument
from alkstore_domain.results import decision

_URL = re.compile(r"\s*([A-Za-z][A-Za-z0-9.-]*)(?:\+\w+)?://(.*)", re.DOTALL)
_MISTYPED_URL = re.compile(r"\s*(postgres(ql)?|sqlite|file)(\+\w+)?:|.*(://|\b(host|dbname|password)=)", re.I)
_FORMS = "give a path, sqlite:///path or postgresql://user@host/database"


@frozen
class SqlitePath:
    path: str


@frozen
class PostgresUrl:
    url: str = field(repr=False)


@decision
def locate(url: object) -> SqlitePath | PostgresUrl:
    if not isinstance(url, str):
        raise InvalidArgument(f"the URL must be a str or a path, not {type(url).__name__}")
    if "mode=memory" in url and not _URL.fullmatch(url):  # what Django's test runner uses by default
        return _sqlite(":memory:")
    if (parts := _URL.fullmatch(url)) is None:
        if _MISTYPED_URL.match(url):
            raise InvalidArgument(f"the URL is malformed; {_FORMS}")
        return _sqlite(url)
    scheme, rest = parts[1].lower(), parts[2].strip()
    if scheme in ("postgres", "postgresql"):
        return PostgresUrl(f"postgresql://{rest}")
    if scheme != "sqlite":
        raise InvalidArgument(f"the URL scheme {scheme!r} is unknown; {_FORMS}")
    if (rest and not rest.startswith("/")) or "?" in rest:
        raise InvalidArgument("a SQLite URL is sqlite:///relative/path or sqlite:////absolute/path, with no query")
    return _sqlite(rest[1:])


def _sqlite(path: str) -> SqlitePath:
    if path.strip() in ("", ":memory:"):
        raise InvalidArgument(
            f"an in-memory database is neither durable nor shared between connections; {_FORMS}."
            " For Django's tests, set TEST['NAME'] to a file"
        )
    if "\0" in path:
        raise InvalidArgument("a path cannot hold NUL")
    return SqlitePath(path)
