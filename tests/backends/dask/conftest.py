import pytest


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    from backends.dask.processes import Cluster

    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.add_workers(3)
        cluster.connect()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def cluster(running):
    running.ready()
    return running
