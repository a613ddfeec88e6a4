"""Waits for the database off the event loop, and not for ever."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

from recorder.databases.copies import cause_of, driver_error
from recorder.errors import BadInput, OutcomeUnknown, TrialFault
from recorder.inputs.secrets import masked_error
from recorder.records.coverage import BlindSpot, Unseen
from recorder.state.rows import NotKept
from recorder.threads import ToolThread

T = TypeVar("T")

COPY_SECONDS = 1800.0
READ_SECONDS = 600.0
CLEAN_UP_SECONDS = 60.0
_LOCK_NOT_AVAILABLE = "55P03"
_LOCKED = BlindSpot(
    "the database could not be read, because a transaction that is still open has locked a table",
    "have the application commit an ALTER TABLE or a LOCK, or raise the environment's `timeout`",
)


async def wait_for(call: Callable[[], T], seconds: float) -> T:
    with closing(ToolThread()) as thread:
        return await wait_on(thread, call, seconds)


async def wait_on(thread: ToolThread, call: Callable[[], T], seconds: float) -> T:
    try:
        return await thread.run(call, seconds)
    except OutcomeUnknown as silence:
        raise TrialFault(f"the database gave {silence}") from None


@contextmanager
def explained(failure: str = "the database failed") -> Iterator[None]:
    """Lets out only the errors of the protocol, with no secret in them."""
    try:
        yield
    except (OutcomeUnknown, NotKept, Unseen):
        raise
    except BadInput as mistake:
        raise BadInput(masked_error(mistake.cause), mistake.file, mistake.place) from None
    except TrialFault as fault:
        raise type(fault)(masked_error(str(fault))) from None
    except Exception as error:
        if getattr(driver_error(error), "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            raise Unseen(_LOCKED) from None
        raise TrialFault(masked_error(f"{failure}: {cause_of(error)}")) from None
