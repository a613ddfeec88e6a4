"""Which of a server's tools the agent gets."""

from collections.abc import Collection, Sequence

from recorder.suite.errors import did_you_mean


def exposed(names: Collection[str], expose: Sequence[str] | None, ours: Collection[str]) -> list[str]:
    """Those in `expose`, or else all but `ours`. Raises ValueError."""
    for name in expose or ():
        if name not in names:
            hint = did_you_mean(name, names) or f"; the tools are {', '.join(names) or 'none'}"
            raise ValueError(f"expose: there is no tool {name!r}{hint}")
    chosen = [name for name in names if (name not in ours if expose is None else name in expose)]
    if not chosen:
        raise ValueError("no tool is left for the agent; name its tools in `expose`")
    return chosen
