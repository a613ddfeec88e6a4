"""What people read from a store: metrics, causes, and the views of one trial."""
