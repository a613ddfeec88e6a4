"""Tells what a person typed to a coding agent from what its program and their editor wrapped round it."""

import re

from recorder.records.events import Said

_TAGS = (
    # Claude Code writes these.
    r"system-reminder|ide_\w+|command-(?:name|message|args|contents)|local-command-\w+|bash-\w+|[\w-]+-hook"
    r"|task-notification|(?:teammate|agent|cross-session)-message"
    # Codex writes these.
    r"|environment_context|user_instructions|user_shell_command|turn_aborted|subagent_notification|skill"
)
_CONTEXT = re.compile(
    "|".join(
        (
            rf"(?:^|(?<=>))[ \t]*<({_TAGS})(?:\s[^>]*)?>.*?(?:</\1>|\Z)",
            r"\A\s*<([a-z]+_[a-z_]+)>(?:(?!</\2>).)*</\2>\s*\Z",
            r"^# AGENTS\.md instructions.*?(?:</INSTRUCTIONS>|\Z)",
            # What is quoted from the editor may hold this heading too, so the last one counts.
            r"^# (?:Context from my IDE|Files mentioned|Response annotations|Selected text|Review findings)"
            r".*^## My request(?: for \w+)?:",
            r"^\[Request interrupted by user[^\]\n]*\]",
            r"^</?image(?: name=[^>\n]*)?>$",
        )
    ),
    re.DOTALL | re.MULTILINE,
)
_COMMAND_PART = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)


def split_prompt(prompt: str) -> list[Said]:
    """Gives the program's context as a system message, and then the person's own words, if there are any."""
    if not (context := [found[0].strip() for found in _CONTEXT.finditer(prompt)]):
        return [Said("user", prompt)]
    typed = _CONTEXT.sub("", prompt).strip()
    return [Said("system", "\n".join(context)), *([Said("user", typed)] if typed else [])]


def command_in(prompt: str) -> str:
    """Gives a slash command of Claude Code as it was typed, or nothing for any other prompt."""
    tags = (found[0] for found in _CONTEXT.finditer(prompt) if (found[1] or "").startswith("command-"))
    parts = dict(_COMMAND_PART.findall("".join(tags)))
    return f"{parts['name']} {parts.get('args', '')}".strip() if "name" in parts else ""
