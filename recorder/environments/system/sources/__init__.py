"""The places that a part of the state is read from: files, a server's pages and tools."""
