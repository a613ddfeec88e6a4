"""The `python` kind: tools are functions that change a state held in memory."""
