"""Which database a URL means, as libpq or SQLAlchemy writes it. No message repeats it, since it may hold a password."""

import re
from urllib.parse import unquote

from attrs import field, frozen
from returns.result import Success

from alkstore_domain.decisions import Decision, invalid

_URL = re.compile(r"\s*([A-Za-z][A-Za-z0-9.-]*)(?:\+(\w+))?://(.*)", re.DOTALL)
_MISTYPED_URL = re.compile(r"\s*(postgres(ql)?|sqlite|file)(\+\w+)?:|.*(://|\b(host|dbname|password)=)", re.I)
_FORMS = "give a path, sqlite:///path or postgresql://user@host/database"

# libpq finds the end of the password first, so a password may hold a "?".
_POSTGRES_PARTS = re.compile(r"(?P<login>[^@/]*@|)(?P<place>[^?]*)\??(?P<query>.*)", re.DOTALL)
_HOST_AND_PORT = re.compile(r"([\w.-]*):(\d*)")
# These tune the application's own driver, and do not say which database it opens.
_SQLITE_DRIVER_OPTIONS = {"timeout", "isolation_level", "detect_types", "check_same_thread", "cached_statements"}
_POSTGRES_DRIVER_OPTIONS = {"prepared_statement_cache_size", "async_fallback"}


@frozen
class SqlitePath:
    """`literal` is the path of a URL before percent-decoding, which is how 1.0 and SQLAlchemy 2.0 read it."""

    path: str
    literal: str


@frozen
class PostgresUrl:
    """`url` is in libpq's form."""

    url: str = field(repr=False)


def locate(url: object) -> Decision[SqlitePath | PostgresUrl]:
    if not isinstance(url, str):
        return invalid(f"the URL must be a str or a path, not {type(url).__name__}")
    if "mode=memory" in url and not _URL.fullmatch(url):  # what Django's test runner uses by default
        return _sqlite(":memory:", url)
    if (parts := _URL.fullmatch(url)) is None:
        if _MISTYPED_URL.match(url):
            return invalid(f"the URL is malformed; {_FORMS}")
        return _sqlite(url, url)
    scheme, driver, rest = parts[1].lower(), parts[2], parts[3].strip()
    if scheme in ("postgres", "postgresql"):
        return Success(_postgres(rest, driver))
    if scheme != "sqlite":
        return invalid(f"the URL scheme {scheme!r} is unknown; {_FORMS}")
    path, _, query = rest.partition("?")
    if (path and not path.startswith("/")) or {name for name, _, _ in _parameters(query)} - _SQLITE_DRIVER_OPTIONS:
        return invalid(
            "a SQLite URL is sqlite:///relative/path or sqlite:////absolute/path, with no query"
            f" but {', '.join(sorted(_SQLITE_DRIVER_OPTIONS))}"
        )
    return _sqlite(unquote(path[1:]), path[1:])


def connect_advice(postgres_url: str) -> str:
    """A masked password is not refused outright, because a server that trusts its clients accepts it."""
    if ":***@" in postgres_url:
        return "the URL's password is ***, which is how str(engine.url) hides the real one; pass engine.url itself"
    return "check the URL, and that the server is up"


def _sqlite(path: str, literal: str) -> Decision[SqlitePath]:
    if path.strip() in ("", ":memory:"):
        return invalid(
            f"an in-memory database is neither durable nor shared between connections; {_FORMS}."
            " For Django's tests, use alkstore.django, or set TEST['NAME'] to a file"
        )
    if "\0" in path:
        return invalid("a path cannot hold NUL")
    return Success(SqlitePath(path, literal))


def _postgres(rest: str, driver: str | None) -> PostgresUrl:
    parts = _POSTGRES_PARTS.fullmatch(rest)
    assert parts is not None
    parameters, hosts, ports = [], [], []
    for name, equals, given in _parameters(parts["query"]):
        value = given.replace("+", "%20") if driver or _plus_is_a_space(name, given) else given
        if name == "host" and equals:
            with_port = _HOST_AND_PORT.fullmatch(unquote(value))
            hosts.append(with_port[1] if with_port else value)
            ports.append(with_port[2] if with_port else "")
        elif name == "ssl" and driver == "asyncpg" and value != "true":  # libpq knows ssl=true
            parameters.append(f"sslmode={value}")
        elif name not in _POSTGRES_DRIVER_OPTIONS:
            parameters.append(f"{name}{equals}{value}")
    # SQLAlchemy repeats `host=name:port`, and libpq would keep only the last.
    if hosts:
        parameters.append(f"host={','.join(hosts)}")
    if any(ports):
        parameters.append(f"port={','.join(ports)}")
    url = f"postgresql://{parts['login']}{parts['place']}{'?' if parameters else ''}{'&'.join(parameters)}"
    return PostgresUrl(url.replace(" ", "%20"))


def _parameters(query: str) -> list[tuple[str, str, str]]:
    return [parameter.partition("=") for parameter in query.split("&") if parameter]


def _plus_is_a_space(name: str, value: str) -> bool:
    """In a query, "+" is a space to SQLAlchemy and a plus to libpq. With no +driver, the value shows who wrote it."""
    if name == "password" or "%20" in value:
        return False
    # Whatever escaped a "/" or a "=" would have escaped a plus too.
    return "%2F" in value or "%3D" in value or (name == "options" and value.startswith("-c+"))
