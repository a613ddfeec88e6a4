"""The services of one trial: the user's own processes, and our stand-ins for mail and outside APIs."""
