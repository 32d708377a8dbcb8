"""Named SQL, from `common/sql` and from an engine's `sql`. A repository yields `sql["name"](parameter=value)`.

A statement is headed `-- name: x (kind)`. It `reads`, `writes`, `inserts` at most one row and returns its id, or
`locks` rows for later statements, which needs an `ATOMIC` operation. In its text, `:x` is a parameter, `{@x}` is a
table, `{by x}` is the index that it is written for, and `{x}` is from `columns.py` or a `Dialect`. Nothing nests.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias

from attrs import define

from alkstore_adapters.common.columns import COLUMN_LISTS
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.ports.engine import Clock
from alkstore_domain.ports.runner import EngineStep
from alkstore_domain.units import Micros

# A driver's placeholders.
Style: TypeAlias = Literal["?", "%s", "$n"]
Params: TypeAlias = dict[str, Any]

_COMMON = "alkstore_adapters.common"
_ENTRY = re.compile(r"(\w+) \((reads|writes|inserts|locks)\)\n([^;]+);\s*")
_PARAMETER = re.compile(r"(?<![:\w']):([a-z_][a-z_0-9]*)")
_TOKEN = re.compile(r"\{(\w+)\}")
_TABLE = re.compile(r"\{@(\w+)\}")
_INDEX = re.compile(r"\{by (\w+)\}")


class Template(NamedTuple):
    name: str
    kind: str
    text: str


class Dialect:
    """An engine's SQL. Each engine makes one as it is imported, so a mistake in a name or a token fails there."""

    def __init__(self, package: str, index_hint: str, tokens: Mapping[str, str]) -> None:
        self.index_hint = index_hint
        self.tokens = {**COLUMN_LISTS, **tokens}
        # The script of revision n is at n - 1. Each ends by recording its revision, and a released one never changes.
        self.migrations = _read(package, "migrations", ".sql")
        schema = "".join(self.migrations)
        self.tables: list[str] = re.findall(r"CREATE TABLE \{@(\w+)\}", schema)
        known = {*self.tokens, *(f"@{table}" for table in self.tables)}
        known.update(f"by {index}" for index in re.findall(r"(\w+)\}? ON \{@", schema))
        self.templates = parse(_read(_COMMON, "sql", ".sql") + _read(package, "sql", ".sql"), known)
        code = "".join(_read(_COMMON, "repositories", ".py") + _read(package, "", ".py"))
        self.used = set(re.findall(r'sql\["(\w+)"\]', code))
        if missing := self.used - self.templates.keys():
            raise ValueError(f"{package} has no SQL statement named {sorted(missing)}")


def parse(sources: Iterable[str], known_tokens: set[str]) -> dict[str, Template]:
    templates = {}
    for entry in (entry for source in sources for entry in source.split("-- name: ")[1:]):
        if (match := _ENTRY.fullmatch(re.sub("--.*", "", entry))) is None:
            raise ValueError(f"expected `name (reads|writes|inserts|locks)` and one SQL statement, not {entry[:80]!r}")
        name, kind, text = match.groups()
        if name in templates:
            raise ValueError(f"two SQL statements are named {name}")
        if unknown := set(re.findall(r"\{([^{}]+)\}", text)) - known_tokens:
            raise ValueError(f"the SQL statement {name} has the unknown tokens {sorted(unknown)}")
        templates[name] = Template(name, kind, " ".join(text.split()))
    return templates


def _read(package: str, folder: str, suffix: str) -> list[str]:
    found = sorted(files(package).joinpath(folder).iterdir(), key=lambda file: file.name)
    return [file.read_text(encoding="utf-8") for file in found if file.name.endswith(suffix)]


class Queries(dict[str, "Query"]):
    """A dialect's statements, for one store. With a `clock`, `{now}` is its time and not the server's."""

    def __init__(
        self,
        dialect: Dialect,
        table_prefix: str,
        clock: Callable[[], Micros] | None,
        encode: Callable[[Params], Params] | None = None,
    ) -> None:
        super().__init__({name: Query(template, self) for name, template in dialect.templates.items()})
        self.dialect = dialect
        self.clock = clock
        self.encode = encode
        self.tokens = dialect.tokens if clock is None else dialect.tokens | {"now": "CAST(:now AS bigint)"}
        self._table_prefix = table_prefix

    def migrations(self) -> list[str]:
        return [self.name_objects(script) for script in self.dialect.migrations]

    def name_objects(self, sql: str, percent: str = "%") -> str:
        sql = _INDEX.sub(lambda match: self.dialect.index_hint.format(match[1]), sql)
        return _TABLE.sub(lambda match: self._table_prefix.replace("%", percent) + match[1], sql)


def read_micros(clock: Clock) -> Callable[[], Micros]:
    return lambda: unwrap(validation.instant("clock.now()", clock.now()))


class Query:
    def __init__(self, template: Template, queries: Queries) -> None:
        self.name, self.kind, self._text = template
        self.queries = queries
        self.rendered: dict[Style, tuple[str, Callable[[Params], Sequence[Any]], Callable[[], Micros] | None]] = {}

    def __call__(self, **params: Any) -> "Statement":
        return Statement(self, params)

    def render(self, style: Style) -> tuple[str, Callable[[Params], Sequence[Any]], Callable[[], Micros] | None]:
        """Returns the SQL, a function that puts its parameters in order, and the clock if the SQL needs one."""
        text = _TOKEN.sub(lambda match: self.queries.tokens[match[1]], self._text)
        names: list[str] = _PARAMETER.findall(text)
        if style == "$n":
            names = list(dict.fromkeys(names))
        text = _PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}" if style == "$n" else style, text)
        # Tables come last, because a schema's name may look like a parameter.
        text = f"/* alkstore:{self.name} */ {self.queries.name_objects(text, '%%' if style == '%s' else '%')}"
        arguments = itemgetter(*names) if len(names) > 1 else lambda params: tuple(params[name] for name in names)
        self.rendered[style] = text, arguments, self.queries.clock if "now" in names else None
        return self.rendered[style]


@define(eq=False)
class Statement(EngineStep):
    """A step of an operation. It is answered with its rows or, if it returns none, with how many it changed."""

    query: Query
    params: Params

    def bind(self, style: Style = "?") -> tuple[str, Sequence[Any]]:
        """This reads the clock, so call it at the last moment."""
        query, encode = self.query, self.query.queries.encode
        text, arguments, clock = query.rendered.get(style) or query.render(style)
        if clock is not None:
            self.params["now"] = clock()
        return text, arguments(self.params if encode is None else encode(self.params))
