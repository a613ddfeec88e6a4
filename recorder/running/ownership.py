"""Shows that this process is recording a run, for as long as it is."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from recorder.errors import BadInput, StoreFailure
from recorder.records import Run
from recorder.store import steering
from recorder.store.database import Store
from recorder.store.liveness import HEARTBEAT_SECONDS

_LETTING_GO_SECONDS = 5.0


@contextmanager
def owning(store: Store, run: Run) -> Iterator[None]:
    """An exception leaves the run `interrupted`. The heartbeat has a thread, since the loop may be busy."""
    over = threading.Event()

    def beat() -> None:
        while not over.wait(HEARTBEAT_SECONDS):
            with suppress(StoreFailure):
                steering.beat(store, run.id)

    threading.Thread(target=beat, name="trialscope-heartbeat", daemon=True).start()
    try:
        yield
    except BaseException:
        _interrupt(store, run)
        raise
    finally:
        over.set()


def _interrupt(store: Store, run: Run) -> None:
    """The store may be locked or full. If this process lives on, as a viewer does, it keeps trying."""
    tried = threading.Event()

    def let_go() -> None:
        while True:
            try:
                with suppress(BadInput):  # the run has been deleted
                    steering.let_go(store, run.id, "interrupted")
                return
            except StoreFailure:
                tried.set()
                time.sleep(HEARTBEAT_SECONDS)
            finally:
                tried.set()

    threading.Thread(target=let_go, name="trialscope-letting-go", daemon=True).start()
    tried.wait(_LETTING_GO_SECONDS)
