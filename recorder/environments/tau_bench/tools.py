"""What is known of tau-bench's tools, for its environment and for its logs alike."""

from recorder.records.events import Effect

HAND_OVER = "transfer_to_human_agents"
_READING = ("get_", "search_", "list_", "find_", "calculate", "think", HAND_OVER)


def effect_of(tool: str) -> Effect:
    return "read" if tool.startswith(_READING) else "side_effect"


def is_success(reward: float) -> bool:
    return abs(reward - 1) <= 1e-6
