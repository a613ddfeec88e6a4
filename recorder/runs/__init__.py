"""Records many trials into a store: starts, resumes, forks and steers runs."""
