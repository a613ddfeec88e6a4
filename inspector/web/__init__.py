"""The inspector in a browser: a server on loopback, and the page that it serves."""
