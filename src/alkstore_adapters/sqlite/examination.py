"""What the doctor needs to know of SQLite."""

import os
import sqlite3

from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.migrations import load_migrations
from alkstore_adapters.common.port import SqlPort
from alkstore_domain.diagnosis import EngineFacts
from alkstore_domain.ports.running import Op
from alkstore_domain.revisions import SchemaRevision


class SqliteExamination(SqlPort):
    def __init__(self, sql: Catalog, path: str) -> None:
        super().__init__(sql)
        self._wal = f"{os.path.realpath(path)}-wal"

    def facts(self) -> Op[EngineFacts]:
        (revision,) = yield self._sql["schema_revision"]()
        return EngineFacts(
            SchemaRevision(*revision),
            len(self.migration_scripts()),
            sqlite_version=sqlite3.sqlite_version_info,
            wal_bytes=os.stat(self._wal).st_size,
        )

    def home(self) -> Op[str]:
        (_, _, file), *_ = yield self._sql["databases"]()
        return os.path.realpath(os.fsdecode(file)) if file else ":memory:"

    def migration_scripts(self) -> list[str]:
        return load_migrations(__package__, self._sql.dialect)
