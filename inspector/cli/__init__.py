"""The command line. A command's module is imported only when it runs, so `--help` is quick."""

import gc
import sys
from contextlib import ExitStack
from importlib import import_module

import click

SECTIONS = {
    "On your first day": {
        "demo": "Record the bundled suites with scripted agents, and watch.",
        "init": "Write a small working suite to edit.",
        "run": "Record an agent on a suite.",
        "view": "Open the inspector on a run, a trial or a log file.",
        "report": "Print a run's metrics.",
    },
    "Write checks": {
        "validate": "Prove a suite's checks, and find their holes.",
        "accept": "Make a reviewed trial its task's expect and reference.",
        "propose": "Propose an edit to the checks from a labelled discrepancy.",
        "promote": "Add a trial, such as a watched conversation, as a task.",
        "regrade": "Judge a stored run again by edited checks.",
        "schema": "Print the JSON Schema of a suite.",
    },
    "Record": {
        "resume": "Run the trials that are missing, interrupted or in error.",
        "watch": "Record a long-lived agent on a system that is never reset.",
        "steer": "Pause, continue or cancel a run, or answer a held call.",
        "import": "Read logs of other tools, or a colleague's export.",
    },
    "Read": {
        "runs": "List the runs.",
        "trials": "List and filter a run's trials.",
        "show": "Print a trial's conversation, steps and discrepancies.",
        "why": "Say why a trial failed, or set the cause yourself.",
        "state": "Print the whole state after a step.",
        "diff": "Compare a state with the expected one, or with another.",
    },
    "Review": {
        "queue": "Group a run's failures by symptom or by cause.",
        "label": "Label a trial, a step or a discrepancy.",
        "labels": "List the labels.",
        "rule": "Settle a disputed verdict.",
        "escalate": "Open an escalation for a failure, or join one.",
        "escalations": "List, assign, fix or dismiss escalations.",
        "export": "Write a run as jsonl, csv, junit, html or escalations.",
        "delete": "Delete runs and free their space.",
    },
    "Test a fix": {
        "compare": "Compare runs, task by task.",
        "fork": "Keep a trial's first steps, and let an agent go on.",
        "bisect": "Find the step after which the agent stops recovering.",
    },
}
_COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.commands.{'import_' if cmd_name == 'import' else cmd_name}")
        command: click.Command = module.command
        command.name, command.short_help = cmd_name, _COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:  # click would take any pipe for stdout, and exit without a word
            raise ConnectionError(error.strerror) from error

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0].lower(), _COMMANDS, n=1)
            ctx.fail(f"No such command {args[0]!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trialscope", message="%(prog)s %(version)s")
def trialscope() -> None:
    """Judge an AI agent by what it did to the system. With no command, opens the inspector.

    Start with `trialscope demo`. `trialscope COMMAND --help` lists a command's flags.
    """


def main(argv: list[str] | None = None) -> None:
    """Every error that is meant for a person is printed here."""
    if argv is None:
        # States are many small containers with no cycles, which the default of 700 scans again and again.
        gc.set_threshold(10_000)
    args = sys.argv[1:] if argv is None else argv
    if not args or args[0].partition("=")[0] == "--store":
        args = ["view", *args]
    try:
        with ExitStack() as stack:
            if "--json" in args and not {"-h", "--help"} & set(args):
                from inspector.cli.output import stdout_kept_for_json

                stack.enter_context(stdout_kept_for_json(own_process=argv is None))
            code = trialscope.main(args, "trialscope", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = 2
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except Exception as error:
        from inspector.cli.output import explain

        code = explain(error)
    sys.exit(code or 0)
