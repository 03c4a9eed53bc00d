from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.cli.unity import UnityCommand


@click.command("dagger", cls=UnityCommand)
@click.option("--env", required=True, metavar="ENV", help=options.ENV_HELP)
@click.option("--teacher", required=True, metavar="P", help="human, or any policy of `record`.")
@click.option(
    "--steps", required=True, type=options.COUNT, metavar="N", help="The teacher's steps, in all."
)
@click.option("--run-id", required=True, metavar="ID", help="The run's folder is DIR/ID.")
@click.option("--demo", multiple=True, metavar="PATH", help="Recordings to start from.")
@click.option("--initialize-from", metavar="RUN", help="Correct this run's policy, or a file's.")
@click.option("--resume", is_flag=True, help="Go on in another sitting, and add to the labels.")
@click.option(
    "--take-over", is_flag=True, help="The teacher is a function that acts only when it wants to."
)
@click.option("--results-dir", default="results", show_default=True, metavar="DIR")
@options.behavior
@options.bindings
@options.seed
@options.env_kwargs
@options.force
def command(**arguments: Any) -> None:
    """Correct an agent's own play.

    With `--teacher human`, the agent plays until you press a key, and goes on when you let go.
    """
    result = demotools.dagger(**arguments)
    if result["interrupted"] and not result["saved"]:
        click.echo("Stopped before a policy was saved. With --resume, it learns from the labels.")
    else:
        output.print_run(result, "demotools dagger")
    shares = [each["share"] for each in result["teacher_share"]]
    if min(shares, default=1) < 1:
        listed = ", ".join(f"{share:.0%}" for share in shares)
        click.echo(f"The teacher's share of the steps, round by round: {listed}")
    click.echo(f"{result['labels']:,} labels are in {result['labels_file']}")
