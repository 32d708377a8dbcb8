import pytest

from tests.faults.worker.rig import Rig


@pytest.fixture
def rig(database, tmp_path):
    with Rig(database.url, database.options, tmp_path) as rig:
        yield rig


@pytest.fixture
def rig_on_own_cluster(own_cluster, tmp_path):
    with Rig(own_cluster.url, {}, tmp_path) as rig:
        yield rig
