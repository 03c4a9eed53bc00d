from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.cli.unity import UnityCommand
from demotools.errors import DemotoolsError


@click.command("train", cls=UnityCommand)
@click.argument("config", required=False)
@click.option(
    "--demos", metavar="PATH", multiple=True, help="In place of CONFIG: recordings to improve on."
)
@click.option(
    "--reward",
    type=click.Choice(["task", "progress", "gail"]),
    help="With --demos [default: task if they hold rewards, else progress if they have a goal].",
)
@click.option(
    "--max-steps",
    type=click.IntRange(min=0),
    metavar="N",
    help="[default: CONFIG's, or 300,000]",
)
@click.option("--env", metavar="ENV", help=f"{options.ENV_HELP} bc needs none.")
@click.option("--run-id", metavar="ID", help="The run's folder is DIR/ID.")
@click.option("--results-dir", metavar="DIR", help="[default: results]")
@click.option("--agents", type=options.COUNT, metavar="N", help="Copies of ENV [default: 16].")
@options.num_envs
@options.ray
@options.seed
@options.env_kwargs
@options.device
@click.option("--initialize-from", metavar="ID", help="Start from this run's policy.")
@click.option("--resume", is_flag=True, help="Continue the run from its last checkpoint.")
@options.force
@click.option("--inference", is_flag=True, help="Only play the run's policy, and save nothing.")
@click.option("--check", is_flag=True, help="Find what the run would refuse, and print its config.")
def command(demos: tuple[str, ...], **arguments: Any) -> None:
    """Clone --demos and improve on them, or train as an ML-Agents YAML config says.

    Ctrl-C saves a checkpoint and stops.
    """
    if arguments["resume"] and (arguments["force"] or arguments["initialize_from"]):
        raise click.UsageError("--resume cannot be combined with --force or --initialize-from.")
    if arguments["config"] is None and not demos:
        raise click.UsageError("Give a CONFIG, or --demos.")
    given = {key for key, value in (arguments | arguments["unity"]).items() if value} - {"unity"}
    if given == {"config", "check"} and not demos:
        from demotools.config.support import check_without_torch

        if resolved := check_without_torch(arguments["config"]):
            click.echo(resolved, nl=False)
            return
    with _head_start(arguments):
        result = demotools.train(demos=list(demos) or None, **arguments)
    if arguments["check"]:
        click.echo(result["config"], nl=False)
    else:
        output.print_run(result)


def _head_start(arguments: dict[str, Any]) -> AbstractContextManager[None]:
    """If the run is likely to have a worker, that worker loads torch while this process does."""
    from demotools.config.loading import read_yaml
    from demotools.rollout.workers.process import one_worker_ready
    from demotools.training.overlap import MIN_STEPS

    steps = arguments["max_steps"]
    with suppress(DemotoolsError, LookupError, TypeError, ValueError, AttributeError):
        if steps is None and arguments["config"]:  # The run reports any fault in it.
            sections = read_yaml(Path(arguments["config"]))["behaviors"].values()
            steps = max(float(each["max_steps"]) for each in sections)
    if not arguments["env"] or arguments["check"] or (steps is not None and steps < MIN_STEPS):
        return nullcontext()
    return one_worker_ready("demotools.rollout.rollout_worker")
