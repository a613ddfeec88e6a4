"""The `tau-bench` kind: tools, data and tasks from a checkout of that benchmark."""
