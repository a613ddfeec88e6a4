"""Systems that agents act on: one module for each kind, behind `protocol.Environment`."""
