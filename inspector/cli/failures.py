"""Turns an error into one line and an exit code."""

import os

from inspector.cli.output import warn
from providers.protocol import ProviderSetupError
from recorder.errors import StoreFailure, TrialFault, TrialscopeError, describe
from recorder.inputs.secrets import masked_error


def explain(error: Exception) -> int:
    if os.environ.get("TRIALSCOPE_DEBUG"):
        raise error
    if isinstance(error, TrialscopeError | ProviderSetupError):
        warn(f"error: {masked_error(str(error))}")
        return 1 if isinstance(error, StoreFailure | TrialFault) else 2
    if isinstance(error, OSError):
        warn(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {describe(error)}")
        return 2 if error.filename else 1
    warn(f"internal error: {masked_error(describe(error))}\nSet TRIALSCOPE_DEBUG=1 to see where it happened.")
    return 1
