"""The Python in the README and the manual runs as written."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.waiting import PATIENCE_S

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```python\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks():
    for page in PAGES:
        for number, block in enumerate(BLOCK.finditer(page.read_text(encoding="utf-8")), 1):
            yield pytest.param(textwrap.dedent(block["code"]), id=f"{page.name}-{number}")


@pytest.mark.parametrize("code", list(blocks()))
def test_block(code, tmp_path):
    script = tmp_path / "block.py"
    script.write_text(code, encoding="utf-8")
    command = [sys.executable, "-W", "error", script]
    outcome = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert (outcome.returncode, outcome.stderr) == (0, "")


def test_no_block_is_overlooked():
    opened = sum(page.read_text(encoding="utf-8").count("```python") for page in PAGES)
    assert len(list(blocks())) == opened > 0
