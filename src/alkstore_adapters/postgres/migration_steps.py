"""Turns a migration, which is written as plain DDL, into steps that can be applied to a schema in use.

Every step can be repeated, so a migration that was killed simply starts again. The last step records the revision.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from psycopg.sql import quote as literal

# While a step waits for a table, every other statement on that table waits behind it.
LOCK_TIMEOUT = "100ms"

_TABLE = re.compile(r"\{@(\w+)\}")
_INDEX = re.compile(r"CREATE (?:UNIQUE )?INDEX (\w+) ON")
_ADDITION = re.compile(r"\b(ADD COLUMN|CREATE TABLE|CREATE INDEX|CREATE UNIQUE INDEX) ")


class Step(NamedTuple):
    sql: str
    table: str
    # Whether it builds an index on a table that may be large.
    builds_index: bool = False

    @property
    def concurrently(self) -> str:
        return self.sql.replace("INDEX", "INDEX CONCURRENTLY", 1)


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def steps(migration: str, schema: str) -> Iterator[Step]:
    """In `migration`, each statement ends a line, and names its table before any other."""
    prefix = f"{quote(schema)}."
    new_tables = re.findall(r"CREATE TABLE \{@(\w+)\}", migration)
    for statement in filter(None, map(str.strip, re.split(r";\s*\n", re.sub("--.*", "", migration) + "\n"))):
        name = _TABLE.findall(statement)[0]
        sql = _TABLE.sub(lambda match: prefix + match[1], _ADDITION.sub(r"\1 IF NOT EXISTS ", statement))
        if (index := _INDEX.match(statement)) and name not in new_tables:
            yield Step(_drop_if_invalid(prefix + index[1]), prefix + name)
            yield Step(sql, prefix + name, builds_index=True)
        else:
            yield Step(sql, prefix + name)


def online_script(migration: str, schema: str) -> str:
    """For psql, which must commit each statement by itself."""
    header = (
        "-- Run this outside a transaction, with psql -v ON_ERROR_STOP=1. If it is interrupted, run it again.\n"
        "SET statement_timeout = 0;\nSET lock_timeout = 0;\n"
    )
    statements = [step.concurrently if step.builds_index else _retrying(step) for step in steps(migration, schema)]
    return header + "".join(f"\n{statement};\n" for statement in statements)


def _drop_if_invalid(index: str) -> str:
    """A concurrent build that fails leaves an invalid index, which IF NOT EXISTS would take for a finished one."""
    invalid = f"SELECT FROM pg_catalog.pg_index WHERE indexrelid = to_regclass({literal(index)}) AND NOT indisvalid"
    return _block(f"IF EXISTS ({invalid}) THEN\n    DROP INDEX {index};\nEND IF;")


def _retrying(step: Step) -> str:
    return _block(
        f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}';\nLOOP BEGIN\n{step.sql};\nEXIT;\n"
        "EXCEPTION WHEN lock_not_available THEN\n"
        f"    RAISE NOTICE 'waiting for a transaction that uses %', {literal(step.table)};\n"
        "    PERFORM pg_sleep(1);\nEND; END LOOP;"
    )


def _block(body: str) -> str:
    tag = "$do$"
    while tag in body:  # in a nested block, or in the schema's name
        tag = f"{tag[:-1]}_$"
    return f"DO {tag} BEGIN\n{body}\nEND {tag}"
