"""Users' types survive the public API, and a wrong yield is an error, under both type checkers."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CASES = [HERE / "cases.py", HERE / "steps.py", HERE / "workflows.py"]


@pytest.mark.parametrize(
    "command", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]], ids=["mypy", "pyright"]
)
def test_the_checker_infers_each_type_and_finds_each_error(command, monkeypatch):
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # or it looks online for a newer version
    checked = subprocess.run(
        [sys.executable, "-m", *command, *CASES], cwd=HERE.parents[1], capture_output=True, text=True, check=False
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
