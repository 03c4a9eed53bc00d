from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.cli.unity import UnityCommand

_STEPS = click.IntRange(min=0)


@click.command("clone", cls=UnityCommand)
@click.argument("path", metavar="PATH...", nargs=-1)
@click.option("--run-id", required=True, metavar="ID", help="The run's folder is DIR/ID.")
@click.option("--results-dir", default="results", show_default=True, metavar="DIR")
@click.option("--config", metavar="FILE", help="Your training YAML, for its network and demos.")
@click.option("--updates", type=options.COUNT, metavar="N", help="Gradient updates.")
@click.option(
    "--minutes",
    type=click.FloatRange(min=0, min_open=True),
    metavar="M",
    help="About how long it may take, in place of --updates.",
)
@click.option("--head", metavar="NAME", help="gaussian, mixture, keys or chunks.")
@click.option("--mixture", type=options.COUNT, metavar="K", help="A mixture of K Gaussians.")
@click.option("--history", type=_STEPS, metavar="N", help="Earlier steps that the policy sees.")
@click.option("--chunk", type=options.COUNT, metavar="N", help="Steps that it plays of each plan.")
@click.option("--delay", type=_STEPS, metavar="N", help="Steps by which labels move earlier.")
@click.option(
    "--return-weight",
    type=click.FloatRange(min=0),
    metavar="X",
    help="The best episode counts exp(X) times the worst.",
)
@click.option(
    "--env", metavar="ENV", help="Let several kinds of clone play here, and keep the best."
)
@options.env_kwargs
@click.option("--behavior", metavar="NAME", help="The one to clone, if FILE or ENV has several.")
@options.actions
@options.seed
@options.device
@options.force
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Learn a policy from recordings alone, by behavioral cloning.

    It chooses from the recordings whatever no flag gives, and ends with a verdict on the clone.
    """
    if not (arguments["path"] or arguments["config"]):
        raise click.UsageError("Missing argument 'PATH...'.")
    (output.print_json if as_json else output.print_run)(demotools.clone(**arguments))
