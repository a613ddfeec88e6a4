"""What the `http` and `mcp` kinds share: settings, resets, a folder for each trial and masked secrets."""
