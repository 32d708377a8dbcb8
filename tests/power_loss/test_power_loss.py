"""Power cuts and a full disk, on SQLite. `make power-loss` runs it at length.

One run of the workload under the shim gives a log of its writes and syncs. Each power cut is a point in that log.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.power_loss.disk import DATABASE, NOTE, SYNC, TRUNCATE, UNLINK, WAL, WRITE, Disk, read_log
from tests.power_loss.recovery import recover
from tests.power_loss.workload import OPENINGS

CUTS = int(os.environ.get("POWER_LOSS_CUTS", "32"))
SEED = int(os.environ.get("POWER_LOSS_SEED", "1729"))
HERE = Path(__file__).parent
FACTS = {"job", "ack", "step", "event"}
SHARES_KEPT = [0, 0.9, 0.5, 1, 0.99]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(180 + 2 * CUTS),
    pytest.mark.skipif(sys.platform != "linux", reason="the shim needs LD_PRELOAD and /proc"),
]


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    path = tmp_path_factory.mktemp("shim") / "shim.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-pthread", "-o", path, HERE / "shim.c", "-ldl"], check=True)
    return path


def run_workload(shim, folder, synchronous, disk="roomy"):
    path, log = folder.resolve() / "app.db", folder / "log"
    subprocess.run(
        [sys.executable, "-m", "tests.power_loss.workload", path, synchronous, str(SEED), disk],
        cwd=HERE.parent.parent,
        env=os.environ | {"LD_PRELOAD": str(shim), "SHIM_DATABASE": str(path), "SHIM_LOG": str(log)},
        check=True,
        timeout=150,
    )
    records, replay = read_log(log), Disk()
    for record in records:
        replay.play(record)
    is_whole = replay.database_as_written() == path.read_bytes()
    assert is_whole, "the shim missed a write"
    assert {fact[0] for fact in notes(records, "promised")} == FACTS
    wal_headers = sum(record[:3] == (WRITE, WAL, 0) for record in records)
    assert wal_headers > 2 * OPENINGS, "the WAL was seldom restarted"
    return records


def notes(records, kind):
    every = (json.loads(record.data) for record in records if record.kind == NOTE)
    return [tuple(values) for name, *values in every if name == kind]


def choose_cuts(records, chance):
    """A record's index -> for each cut just before it, the share of unsynced changes that survives.

    Most records are writes in the middle of a commit, so the kinds of point take turns.
    """
    points = defaultdict(list)
    for point, record in enumerate(records[1:], 1):
        before = records[point - 1]
        if promises := notes([before], "promised"):
            points[f"after a promised {promises[0][0]}"].append(point)
        elif before[:3] == (WRITE, WAL, 0) or before.kind in (TRUNCATE, UNLINK):
            points["at a restart, truncation or deletion"].append(point)
        elif record.file == DATABASE:
            points["in a checkpoint"].append(point)
        else:
            points["before a sync" if record.kind == SYNC else "in a commit"].append(point)
    kinds, cuts = list(points.values()), defaultdict(list)
    for cut in range(CUTS):
        turn, kind = divmod(cut, len(kinds))
        cuts[chance.choice(kinds[kind])].append(SHARES_KEPT[turn % len(SHARES_KEPT)])
    return cuts


def losses(records, folder):
    """For each power cut that lost any, the promised facts that are gone."""
    chance, disk, promised, lost = random.Random(SEED), Disk(), set(), []
    cuts, image = choose_cuts(records, chance), folder / "image"
    for point, record in enumerate(records):
        for kept in cuts[point]:
            image.mkdir()
            disk.cut_power(image / "app.db", kept, chance)
            try:
                gone = promised - recover(image / "app.db")
            except Exception as error:
                error.add_note(f"after the power cut before record {point}, with seed {SEED}")
                raise
            if gone:
                lost.append((point, gone))
            shutil.rmtree(image)
        disk.play(record)
        promised.update(notes([record], "promised"))
    print(f"seed {SEED}: {len(lost)} of {CUTS} power cuts lost a commit; {len(promised)} facts, {len(records)} records")
    return lost


def test_with_full_no_acknowledged_commit_is_lost(shim, tmp_path):
    assert losses(run_workload(shim, tmp_path, "full"), tmp_path) == []


def test_with_normal_commits_of_every_kind_are_lost_but_the_file_is_sound(shim, tmp_path):
    lost = losses(run_workload(shim, tmp_path, "normal"), tmp_path)
    assert {fact[0] for _, gone in lost for fact in gone} == FACTS


def test_a_full_disk_fails_the_call_and_loses_nothing_even_with_a_power_cut(shim, tmp_path):
    """The workload repeats each refused call once there is room, and ends if that fails."""
    records = run_workload(shim, tmp_path, "full", disk="full")
    refusals = notes(records, "refused")
    assert {call for call, _, _ in refusals} == {"enqueue", "order", "ack", "publish", "workflow"}
    assert [(call, message) for call, message, busy in refusals if busy or "disk is full" not in message] == []

    promised, found = set(notes(records, "promised")), recover(tmp_path / "app.db")
    assert promised - found == set()
    assert {fact for fact in found - promised if fact[0] in ("job", "ack")} == set(), "a refused call took effect"
    assert losses(records, tmp_path) == []
