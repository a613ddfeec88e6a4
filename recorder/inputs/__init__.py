"""What a user hands in: text files, Python files and secrets."""
