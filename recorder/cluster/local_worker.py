"""Dask loads this into each worker that we start."""

import signal


def dask_setup(_worker: object) -> None:
    # Ctrl-C reaches every process of the terminal. The client stops the run, so that trials clean up.
    signal.signal(signal.SIGINT, lambda *_: None)
