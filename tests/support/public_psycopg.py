"""A pytest plugin that loads alkstore as if a later psycopg had moved one of its undocumented modules."""

import sys

import psycopg  # noqa: F401
import pytest

# Only for this import, because today's psycopg needs the module itself.
with pytest.MonkeyPatch.context() as patch:
    patch.setitem(sys.modules, "psycopg.generators", None)
    import alkstore_adapters.postgres.engine  # noqa: F401

assert "alkstore_adapters.postgres.connection.libpq" not in sys.modules
