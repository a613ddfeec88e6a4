"""What is said about a trial or a run, as plain rows. The terminal, the inspector, Markdown and HTML lay
them out, and each makes the recorded text in them safe in its own way."""
