"""What screens ask of the app. They post these to it, so no screen imports the app or another screen."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.message import Message

if TYPE_CHECKING:  # the app loads this module before its first frame
    from textual.notifications import SeverityLevel

    from inspector.models.live_run import RunFeed
    from recorder.judging.symptoms import Signature
    from recorder.records.runs import RunRecord, TrialSummary


@dataclass
class Tell(Message):
    """A passing word in the top bar, where it covers nothing that is being read."""

    text: str


@dataclass
class Alert(Message):
    """A notice that must be seen. It may hold recorded text."""

    text: str
    severity: "SeverityLevel" = "error"
    title: str = ""


class Navigate(Message):
    """A move to another screen."""


@dataclass
class OpenRun(Navigate):
    run: "RunRecord"
    trial: str | None = None


@dataclass
class OpenRuns(Navigate):
    current: "RunRecord | None" = None


@dataclass
class OpenTrial(Navigate):
    feed: "RunFeed"
    trial: str
    symptom: "Signature | None" = None
    among: list[str] | None = None
    """The trials to go on to from this one, where those are not the whole grid."""


@dataclass
class VisitTrial(Navigate):
    """A trial of any run, over a screen that shows several."""

    run: "RunRecord"
    trial: str
    symptom: "Signature | None" = None
    among: list[str] | None = None


@dataclass
class ShowTrial(Navigate):
    """Brings a trial into view on the screen that is open, be that the run's or another trial's."""

    feed: "RunFeed"
    trial: "TrialSummary"


@dataclass
class LeaveTrial(Navigate):
    trial: "TrialSummary"


@dataclass
class OpenQueue(Navigate):
    feed: "RunFeed"
    group: "Signature | None" = None
    trial: str | None = None


@dataclass
class CompareRun(Navigate):
    """Asks what to compare a run with."""

    run: "RunRecord"


@dataclass
class OpenSideBySide(Navigate):
    runs: "list[RunRecord]"
    by_tag: bool = False


@dataclass
class OpenEscalations(Navigate):
    chosen: int | None = None
