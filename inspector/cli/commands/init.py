import shlex
from pathlib import Path

import click

from inspector.cli.options import common_options
from inspector.cli.output import print_json, say
from recorder.starter import starter_files, write_files


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option("--agent", metavar="CMD", help="Write a suite for this program, which has its own tools.")
@click.option("--service", metavar="CMD", help="Write a suite for the chat service that this starts.")
@click.option("--worker", metavar="CMD", help="Start this beside the agent, for each trial.")
@click.option("--database", metavar="URL", help="The SQLite or PostgreSQL database that it changes.")
@click.option("--prompt", metavar="TEXT", help="What its first task asks of it.")
@common_options
def command(
    folder: Path,
    agent: str | None,
    service: str | None,
    worker: str | None,
    database: str | None,
    prompt: str | None,
    location: str | None,
    as_json: bool,
) -> None:
    """Write a small working suite to edit, in DIR or here. It never overwrites a file."""
    suite = shlex.quote(str(folder / "suite.yaml"))
    if agent and service:
        raise click.UsageError("Give either --agent or --service.")
    if agent is None and service is None and database is None:
        if prompt is not None or worker is not None:
            raise click.UsageError(f"--{'worker' if worker else 'prompt'} goes with --agent or --service")
        script = shlex.quote(f"scripted/{folder / 'script.yaml'}")
        contents = starter_files()
        steps = [f"trialscope validate {suite}", f"trialscope run {suite} --model {script} --repeats 4"]
        steps.append("trialscope view")
    else:
        from recorder.inputs.api_keys import masked_command
        from recorder.starter.own_agent import PASSWORD_VARIABLE, TASK, own_agent_suite

        commands = (command and masked_command(command) for command in (service, worker))
        request = prompt or "Replace this with a request for your agent."
        written = own_agent_suite(folder, database, request, *commands)
        contents = {"suite.yaml": written.text.encode()}
        steps = [] if prompt else [f"# write the task's prompt in {suite}"]
        if written.needs_password:
            steps.append(f"export {PASSWORD_VARIABLE}=...  # the password is not in the suite")
        steps += [f"# write `agent.send` in {suite} as your service takes a message"] if service else []
        flag = "" if service else f" --agent {shlex.quote(masked_command(agent or 'CMD'))}"
        steps += [
            f"trialscope run {suite}{flag} --name draft",
            f"trialscope show draft/{TASK}/1    # each call, and what it changed",
            f"trialscope accept draft/{TASK}/1  # if that was right, make it the task's checks",
        ]
    files = [str(file) for file in write_files(folder, contents)]
    if as_json:
        print_json({"files": files})
        return
    say(f"Wrote {', '.join(files)}. Next:\n")
    for step in steps:
        say(f"  {step}")
