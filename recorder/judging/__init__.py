"""From expectations to discrepancies to a verdict. Pure: it reads stored states and never replays a call."""
