"""`--agent`: the user's own program, which is started for each turn."""
