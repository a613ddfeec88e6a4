"""The data: events, runs, trials, checks, verdicts and labels."""
