"""Reads a server's state by an MCP tool, by GETs, from SQL or from files, however the server is driven."""
