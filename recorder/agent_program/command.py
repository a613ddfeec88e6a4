"""From the text of `--agent` to something that can be started."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from recorder.environments.servers.processes import locate
from recorder.errors import BadInput

_SHELL = "/bin/sh"
_ASSIGNMENT = re.compile(r"\s*[A-Za-z_]\w*=")
_SHELL_SYNTAX = re.compile(r"[$`|&;<>()*?~#\n]")
_BUILT_IN = re.compile(r"\s*(exec|exit|eval|command|\.|:)(\s|$)")


def argv_for(command: str, folder: Path) -> list[str]:
    """Only a command that needs a shell gets one, since a shell hides why a program could not start."""
    if sys.platform == "win32":
        raise BadInput("--agent needs Linux, macOS or WSL; the Python API works on Windows")
    if not folder.is_dir():
        raise BadInput("the folder in which the agent's command was given is gone", folder)
    try:
        if _SHELL_SYNTAX.search(command) or _ASSIGNMENT.match(command) or _BUILT_IN.match(command):
            _check_for_shell(command, folder)
            return [_SHELL, "-c", command]
        if not (words := shlex.split(command)):
            raise ValueError("the command is empty")
        return [locate(words[0], folder), *words[1:]]
    except ValueError as error:
        raise cannot_start(str(error)) from None


def cannot_start(cause: str) -> BadInput:
    return BadInput(f"the agent cannot be started: {cause}")


def _check_for_shell(command: str, folder: Path) -> None:
    if _shell(folder, "-n", "-c", command).returncode:
        raise ValueError(f"{_SHELL} cannot read the command; check its quotes and brackets")
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    for word in words:
        if _SHELL_SYNTAX.search(word) or word.startswith("PATH="):
            return  # only running it would tell
        if not _ASSIGNMENT.match(word):
            if os.path.dirname(word) or _shell(folder, "-c", f"command -v {shlex.quote(word)}").returncode:
                locate(word, folder)
            return


def _shell(folder: Path, *args: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([_SHELL, *args], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
