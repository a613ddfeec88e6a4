"""Turns what went wrong in a program's model requests into the end of its trial."""

from providers import outages
from recorder.inputs.api_keys import Masks
from recorder.trial.hooks import TrialEnded

RelayedRequest = outages.Exchange
_STALL_SECONDS = 300.0


class Outages(outages.Outages):
    def __init__(self, masks: Masks) -> None:
        super().__init__()
        self._masks = masks

    def raise_if_spoilt(self, *, crashed: bool = False, timed_out: bool = False) -> None:
        for exchange in self._unrecovered:
            if exchange.failure:
                exchange.failure.message = self._masks.in_output(exchange.failure.message)
        if timed_out:
            self.check_timeout(_STALL_SECONDS)
        elif ending := self.check_turn(crashed=crashed):
            raise TrialEnded(*ending)
