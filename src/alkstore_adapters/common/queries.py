"""Named SQL, loaded from `.sql` files.

A file holds entries headed `-- name: x`. In an entry, `:x` is a parameter, `{x}` is another entry, and `{@x}`
is one of our tables. `{by x}` names the index that the query is written for.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias

from alkstore_domain.ports.runner import EngineStep
from alkstore_domain.units import Micros

Style: TypeAlias = Literal["?", "%s", "$n"]
_Params: TypeAlias = dict[str, Any]

COMMON_TABLES = (
    "jobs",
    "vacancies",
    "gates",
    "rates",
    "streams",
    "events",
    "consumers",
    "locks",
    "schedules",
    "workers",
    "history",
)

_ENTRY = re.compile(r"^-- name: (\w+)\n", re.MULTILINE)
_COMMENT = re.compile(r"--.*")
_FRAGMENT = re.compile(r"\{(\w+)\}")
_PARAMETER = re.compile(r"(?<![:\w']):([a-z_]+)")
_TABLE = re.compile(r"\{@(\w+)\}")
_INDEX = re.compile(r"\{by (\w+)\}")
_WRITE = re.compile(r"\b(INSERT|UPDATE|DELETE)\b")


class Dialect(NamedTuple):
    table: Callable[[str], str]
    index_hint: Callable[[str], str]
    now: Callable[[], Micros] | None
    tables: Sequence[str]
    # From payloads to the one parameter that the engine's `{each_payload}` reads.
    pack: Callable[[Sequence[str]], str]

    def name_objects(self, sql: str, *, percent: str = "%") -> str:
        sql = _INDEX.sub(lambda match: self.index_hint(match[1]), sql)
        return _TABLE.sub(lambda match: self.table(match[1]).replace("%", percent), sql)


class Query:
    """One entry, ready for any driver's placeholders."""

    def __init__(self, template: str, dialect: Dialect) -> None:
        self.writes = _WRITE.search(template) is not None
        self._template = template
        self._dialect = dialect
        self.now = dialect.now if "now" in _PARAMETER.findall(template) else None
        self._with_nulls: dict[frozenset[str], Query] = {}
        self.rendered: dict[Style, tuple[str, Callable[[_Params], Sequence[Any]]]] = {}

    def __call__(self, **params: Any) -> "Statement":
        return Statement(self, params)

    def with_nulls(self, names: frozenset[str]) -> "Query":
        """The same, with these parameters written in as NULL. Drivers are slow to bind one."""
        if names not in self._with_nulls:
            template = _PARAMETER.sub(lambda match: "NULL" if match[1] in names else match[0], self._template)
            self._with_nulls[names] = Query(template, self._dialect)
        return self._with_nulls[names]

    def render(self, style: Style) -> tuple[str, Callable[[_Params], Sequence[Any]]]:
        names: list[str] = _PARAMETER.findall(self._template)
        if style == "$n":
            names = list(dict.fromkeys(names))
            text = _PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}", self._template)
        else:
            text = _PARAMETER.sub(style, self._template)
        text = self._dialect.name_objects(text, percent="%%" if style == "%s" else "%")
        arguments = itemgetter(*names) if len(names) > 1 else lambda params: tuple(params[n] for n in names)
        self.rendered[style] = text, arguments
        return text, arguments


class Statement(EngineStep):
    """A step of an operation. It is answered with its rows or, if it returns none, with how many it changed."""

    __slots__ = ("params", "query")

    def __init__(self, query: Query, params: _Params) -> None:
        self.query = query
        self.params = params

    def bind(self, style: Style) -> tuple[str, Sequence[Any]]:
        """Reads the clock, so call it at the last moment."""
        query = self.query
        text, arguments = query.rendered.get(style) or query.render(style)
        if query.now is not None:
            self.params["now"] = query.now()
        return text, arguments(self.params)


class Catalog(dict[str, Query]):
    """The common entries and one engine's. `catalog["page/dead"]` reads "variant" in `page` as "dead"."""

    def __init__(self, package: str, dialect: Dialect, **fragments: str) -> None:
        self.dialect = dialect
        self._entries = {**_entries("alkstore_adapters.common"), **_entries(package), **fragments}

    def __missing__(self, key: str) -> Query:
        name, _, variant = key.partition("/")
        self[key] = Query(self._expand(name, variant), self.dialect)
        return self[key]

    def _expand(self, name: str, variant: str) -> str:
        entry = self._entries[name].replace("variant", variant)
        return _FRAGMENT.sub(lambda match: self._expand(match[1], variant), entry)


def sql_files(package: str, folder: str) -> Iterator[str]:
    for file in sorted((files(package) / folder).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".sql"):
            yield file.read_text(encoding="utf-8")


@cache
def _entries(package: str) -> Mapping[str, str]:
    entries = {}
    for text in sql_files(package, "sql"):
        _, *parts = _ENTRY.split(text)
        for name, body in zip(parts[::2], parts[1::2], strict=True):
            entries[name] = " ".join(_COMMENT.sub("", body).split()).removesuffix(";")
    return entries
