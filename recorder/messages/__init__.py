"""The one reader of model messages, whether they pass the relay or come from a log."""
