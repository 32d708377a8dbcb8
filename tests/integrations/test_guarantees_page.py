import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_every_guarantee_names_a_test_that_exists():
    cited = re.findall(r"\[`(test_\w+)`\]\((.+?)\)", (DOCS / "guarantees.md").read_text())
    assert len(cited) > 40
    assert [name for name, path in cited if f"def {name}(" not in (DOCS / path).read_text()] == []
