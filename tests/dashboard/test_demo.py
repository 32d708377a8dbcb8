"""`scripts/demo.py`, as a real process."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

import alkstore


@pytest.mark.slow
def test_the_demos_figures_agree_and_sigterm_leaves_nothing_behind(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "scripts.demo"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as demo:
        try:
            address = demo.stdout.readline().strip()
            assert httpx.get(f"{address}health", trust_env=False).is_success
            [path] = tmp_path.glob("*/shop.db")
            with alkstore.open(path) as store:
                for task, dead in {"shop.charge": 80, "shop.send_receipt": 20}.items():
                    assert store.task_stats()[task].dead == store.find_jobs(task=task, state="dead").count() == dead

            demo.terminate()

            assert demo.wait(30) == 0
            assert not path.parent.exists()
            with pytest.raises(httpx.ConnectError):
                httpx.get(f"{address}health", trust_env=False)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(demo.pid, signal.SIGKILL)
