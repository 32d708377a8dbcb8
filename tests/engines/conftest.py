from collections import Counter

import pytest

from alkstore_adapters.common.queries import Statement


@pytest.fixture
def statements(monkeypatch):
    """How often each named statement has been sent."""
    counts, bind = Counter(), Statement.bind

    def counted(statement, *style):
        counts[statement.query.name] += 1
        return bind(statement, *style)

    monkeypatch.setattr(Statement, "bind", counted)
    return counts
