"""From a failure to a fix: forks, regrades, and edits to a suite's checks."""
