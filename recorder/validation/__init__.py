"""Tests a suite's checks by playing its references, and wrong versions of them, with no model or store."""
