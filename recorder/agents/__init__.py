"""The agent under test, and the simulated user."""
