"""Bounds on input, set well above real use. docs/limits.md lists them."""

MIB = 1024 * 1024

SUITE_BYTES = 16 * MIB
YAML_NODES = 2_000_000
"""Counted after aliases are expanded."""
NESTING = 100
STATE_BYTES = 256 * MIB
TOOL_RESULT_BYTES = 32 * MIB
TEXT_CHARACTERS = 32 * MIB
"""One text in a state. Serialising it reserves up to 16 times its size."""
TRIAL_BYTES = 192 * MIB
"""A trial's messages, results and changes. With its discrepancies, that must fit the next limit."""
IMPORT_RECORD_BYTES = 512 * MIB
"""One trial of a log, or a whole log in a format that cannot be streamed."""
STAND_IN_BYTES = 16 * MIB
"""One mail or request that an `smtp` or `http` service receives."""
REPEATS = 100_000
TASK_ID_CHARACTERS = 500
"""These two hold for a suite and a log alike."""
COMPRESSION_RATIO = 1000
REGEX_SECONDS = 2.0
CHECK_SECONDS = 60.0
SHIPPED_BYTES = 128 * MIB
SHIPPED_FILES = 20_000
"""Of a suite, sent to the workers of a cluster."""
