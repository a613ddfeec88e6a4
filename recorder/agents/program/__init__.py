"""`--agent`: the user's own program, which gets the trial's tools over MCP and plain HTTP."""

from recorder.agents.program.agent import ProgramAgent

__all__ = ["ProgramAgent"]
