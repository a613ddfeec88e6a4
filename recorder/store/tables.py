"""The tables. A change here needs a migration, and a new `VERSION`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from recorder.store.packing import FreeJson, FreeText

VERSION = "0003"
VERSION_TABLE = "trialscope_version"

metadata = MetaData()

blobs = Table(
    "blobs",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", FreeText, nullable=False, unique=True),
    Column("model", FreeText, nullable=False),
    Column("suite", FreeText, nullable=False),
    Column("repeats", Integer, nullable=False),
    Column("tasks", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("created", Text, nullable=False),
    Column("settings", FreeJson, nullable=False),
    Column("source", Text),
    Column("parent", Text),
    Column("grading", Integer, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("breakpoints", JSON, nullable=False),
    # When it entered this store, which for an imported run is later than `created`.
    Column("added", Text, nullable=False),
    Column("request", Text),
    Column("owner", Text),
    Column("heartbeat", Double),
)

gradings = Table(
    "gradings",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("at", Text, nullable=False),
    Column("suite", FreeText, nullable=False),
)

# `system`, `tools`, `initial` and `details` are digests of blobs. `tags` is a JSON list.
tasks = Table(
    "tasks",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("grading", Integer, primary_key=True, autoincrement=False),
    Column("id", FreeText, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("system", Text, nullable=False),
    Column("tools", Text, nullable=False),
    Column("initial", Text),
    Column("details", Text, nullable=False),
    Column("tags", Text),
)

trials = Table(
    "trials",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False),
    Column("task", FreeText, nullable=False),
    Column("repeat", Integer, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("newest", Boolean, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("end", Text),
    Column("silent", Boolean, nullable=False),
    Column("source_verdict", Text),
    Column("ruling", Text),
    Column("disputed", Boolean, nullable=False),
    Column("labelled", Boolean, nullable=False),
    Column("steered", Boolean, nullable=False),
    Column("forbidden", Boolean, nullable=False),
    Column("states", Text, nullable=False),
    Column("steps", Integer, nullable=False),
    Column("discrepancies", Integer, nullable=False),
    Column("error", FreeText),
    Column("started", Text),
    Column("seconds", Double),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost", Double),
    Column("revision", BigInteger, nullable=False),
    # For the queue and for filters, each a JSON list.
    Column("causes", Text),
    Column("tools", Text),
    Column("paths", Text),
    Column("live_text", FreeText),
    # For finding tasks that may be at fault.
    Column("write_rejected", Boolean),
    Column("end_state", Text),
    # For the report: a JSON list of each rule's key in the suite, its name, and whether it applied.
    Column("rules", Text),
    # Only a replay has these.
    Column("replayed", Integer),
    Column("sent", Integer),
    Column("diverged", JSON(none_as_null=True)),
    Index("trials_by_place", "run_id", "task", "repeat", "attempt", unique=True),
    Index("trials_by_revision", "run_id", "revision"),
)

# A running trial's events, a row for each commit. When it ends they are packed into one transcript.
chunks = Table(
    "chunks",
    metadata,
    Column("trial", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("step", Integer, nullable=False),
    Column("activity", FreeText),
    Column("alert", FreeText),
    Column("data", LargeBinary, nullable=False),
)

transcripts = Table(
    "transcripts",
    metadata,
    Column("trial", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# What a finished trial's models were asked, and what they answered.
recordings = Table(
    "recordings",
    metadata,
    Column("trial", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# A replay's own copy of the recording that answers each of its trials.
playbacks = Table(
    "playbacks",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("task", FreeText, primary_key=True),
    Column("repeat", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# `trials` is a JSON list of the ids whose text `data` holds.
search_pages = Table(
    "search_pages",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),
    Column("trials", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

judgements = Table(
    "judgements",
    metadata,
    Column("trial", Text, primary_key=True),
    Column("grading", Integer, primary_key=True, autoincrement=False),
    Column("verdict", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

labels = Table(
    "labels",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),
    Column("trial", Text, nullable=False, index=True),
    Column("label", Text),
    Column("reviewer", FreeText, nullable=False),
    Column("discrepancy", FreeText),
    Column("step", Integer),
    Column("severity", Text),
    Column("note", FreeText),
    Column("at", Text, nullable=False),
    Column("detail", FreeText),
    Column("undoes", Text),
)

rulings = Table(
    "rulings",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),
    Column("trial", Text, nullable=False, index=True),
    Column("verdict", Text, nullable=False),
    Column("reviewer", FreeText, nullable=False),
    Column("note", FreeText, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("at", Text, nullable=False),
    Column("label", Text),
    Column("undoes", Text),
)

corrections = Table(
    "corrections",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),
    Column("trial", Text, nullable=False, index=True),
    Column("kind", FreeText, nullable=False),
    Column("party", Text, nullable=False),
    Column("reviewer", FreeText, nullable=False),
    Column("step", Integer),
    Column("message", Integer),
    Column("tool", FreeText),
    Column("note", FreeText),
    Column("at", Text, nullable=False),
    Column("undoes", Text),
)

# What `why` found with an environment or a model, which cannot be worked out again from the store.
diagnoses = Table(
    "diagnoses",
    metadata,
    Column("trial", Text, primary_key=True),
    Column("grading", Integer, primary_key=True, autoincrement=False),
    Column("source", FreeText, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),
    Column("data", LargeBinary, nullable=False),
)

# The cause of each failure, for a run that takes long to diagnose. It can be worked out again.
why_cache = Table(
    "why_cache",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("basis", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# These three tables have no `run_id`, so their rows outlive every run. `cause` is a JSON list.
escalations = Table(
    "escalations",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("suite", FreeText, nullable=False),
    Column("cause", Text, nullable=False),
    Column("by_why", Boolean),
)

escalation_events = Table(
    "escalation_events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("escalation", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# The events that the webhook is still owed.
undelivered = Table("undelivered", metadata, Column("event", Text, primary_key=True))

approvals = Table(
    "approvals",
    metadata,
    Column("trial", Text, primary_key=True),
    Column("step", Integer, primary_key=True, autoincrement=False),
    Column("run_id", Text, nullable=False),
    Column("tool", FreeText, nullable=False),
    Column("args", LargeBinary, nullable=False),
    Column("approved", Boolean),
    Column("reviewer", FreeText),
    Column("reason", FreeText),
)

# The last three tables hold rows only while a cluster records the run.
shifts = Table(
    "shifts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False),
    Column("seat", Integer, nullable=False),
)

claims = Table(
    "claims",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("task", FreeText, nullable=False),
    Column("repeat", Integer, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("seat", Integer),
    # How often it lost its worker.
    Column("losses", Integer, nullable=False),
    Index("claims_by_seat", "run_id", "seat", "position"),
)

budgets = Table(
    "budgets",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("cost", Double, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("next_request", Double, nullable=False),
)
