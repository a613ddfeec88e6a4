"""How long to wait before a request is sent again."""

import math
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
LONGEST_ASKED_WAIT = 600.0


def seconds_to_wait(retries_so_far: int, headers: Mapping[str, str]) -> float:
    """Never less than the server asked for. The jitter keeps concurrent trials from returning together."""
    asked = _retry_after(headers)
    wait = min(FIRST_WAIT * 2.0 ** min(retries_so_far, 16), LONGEST_WAIT) if asked is None else asked
    return wait + random.uniform(0, min(wait / 4, 2))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) / per_second) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        if (seconds := parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()) > 0:
            return seconds
    return None
