"""Records a run's trials on Dask Distributed, which is an optional extra."""

from functools import partial
from importlib.util import find_spec

from recorder.errors import BadInput
from recorder.runs.recording import Executor

__all__ = ["on_cluster"]


def on_cluster(scheduler: str | None, workers: int | None) -> Executor:
    """On the cluster of this scheduler, or on one of this size that lasts for the run."""
    if (scheduler is None) == (workers is None):
        raise BadInput("give either --scheduler or --workers")
    if find_spec("distributed") is None:
        raise BadInput("--scheduler and --workers need Dask: pip install 'trialscope[dask]'")
    from recorder.cluster.client import record_on_cluster
    from recorder.cluster.connect import joined, started

    return partial(
        record_on_cluster, partial(started, workers) if workers else partial(joined, scheduler or "")
    )
