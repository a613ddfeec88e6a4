"""Results as plain lines."""
