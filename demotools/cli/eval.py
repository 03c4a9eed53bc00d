from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.cli.unity import UnityCommand
from demotools.data.text import number, printable


@click.command("eval", cls=UnityCommand)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--env", required=True, metavar="ENV", help=options.ENV_HELP)
@click.option("--episodes", type=options.COUNT, default=10, show_default=True, metavar="N")
@click.option("--agents", type=options.COUNT, default=1, metavar="N", help="Copies of ENV to run.")
@click.option("--demos", metavar="PATH", help="Success is to end as these recordings' good takes.")
@options.behavior
@options.seed
@options.env_kwargs
@options.stochastic
@options.max_episode_steps
@click.option("--video", metavar="FILE", help="Write a .gif or .mp4 of the episodes.")
@options.force
@options.as_json
def command(models: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Measure a policy's return. Several play the same seeds, and are compared.

    MODEL is a run's folder, a checkpoint, an .onnx file, expert, random or module:function.
    """
    result = demotools.evaluate(list(models) if models[1:] else models[0], **arguments)
    if as_json:
        output.print_json(result)
    elif "models" not in result:
        output.print_episodes(result)
    else:
        for each in result["models"]:
            click.echo(printable(each["model"]))
            output.print_episodes(each)
            click.echo()
        for each in result["comparisons"]:
            click.echo(printable(_conclusion(each)))


def _conclusion(comparison: dict[str, Any]) -> str:
    better, worse, needed = (comparison[key] for key in ("better", "worse", "episodes_needed"))
    lead = f"{number(comparison['difference'])} ± {number(comparison['standard_error'])}"
    if comparison["differs"]:
        return f"{better} is better than {worse}, by {lead}."
    if not comparison["difference"]:
        return f"{better} and {worse} earn the same on these episodes."
    way_out = f"About {needed:,} episodes" if needed else "More episodes"
    return (
        f"{better} leads {worse} by {lead}, which may be luck. {way_out} would settle a "
        "difference of that size."
    )
