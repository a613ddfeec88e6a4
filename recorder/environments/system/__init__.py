"""A system that exists outside trialscope. It is the `observed` kind; `sql`, `http` and `mcp` add tools."""
