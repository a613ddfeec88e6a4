import logging

import dask.config
import pytest
from distributed import LocalCluster

from tests.ledger import until
from tests.store.conftest import cli, store

__all__ = ["cli", "store"]


@pytest.fixture(scope="session")
def dask_cluster(tmp_path_factory):
    with (
        dask.config.set({"temporary-directory": str(tmp_path_factory.mktemp("dask"))}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def scheduler(dask_cluster):
    """The address of a cluster with two idle workers. One that is killed comes back."""
    until(lambda: len(dask_cluster.scheduler.idle) == 2)
    return dask_cluster.scheduler_address
