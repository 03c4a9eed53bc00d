from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.converters.formats import FORMATS
from demotools.data.text import render_conversion

_KINDS = click.Choice(list(FORMATS), case_sensitive=False)


def _bounds(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> list[list[float] | None] | None:
    return [options.numbers(ctx, param, text) for text in texts] or None


@click.command("convert")
@click.argument("path", metavar="SOURCE")
@click.argument("destination", required=False)
@click.option("-o", "--output", "named", metavar="DESTINATION", help="The same as the argument.")
@click.option("--to", type=_KINDS, help="The format to write, if the name does not tell.")
@click.option("--split", metavar="NAME", help="Read only this mask of a robomimic file.")
@click.option("--env", metavar="ENV", help="The environment that SOURCE was recorded in.")
@options.env_kwargs
@click.option("--behavior", metavar="NAME", help="The one in SOURCE, if ENV has several.")
@click.option(
    "--action-bounds",
    metavar="LOW,HIGH",
    multiple=True,
    callback=_bounds,
    help="The range of SOURCE's continuous actions. Give it once for all, or once for each.",
)
@click.option(
    "--sensors", metavar="LIST", callback=options.listed, help="Keep only these, in this order."
)
@click.option(
    "--role",
    "roles",
    multiple=True,
    metavar="ARRAY=ROLE",
    callback=options.pairs,
    help="What an array holds, as in qpos=sensor, 'cam*=sensor', u=action or t=ignore.",
)
@click.option(
    "--axes",
    type=click.Choice(["step", "episode,step", "step,copy"]),
    help="What the arrays' first axes count [default: detected].",
)
@options.actions
@options.force
@options.as_json
def command(
    path: str, destination: str | None, named: str | None, as_json: bool, **arguments: Any
) -> None:
    """Convert between .demo and other formats.

    A name tells its format: .demo, .npz, .csv, .hdf5 for robomimic, .zarr for Diffusion
    Policy, or a folder. A folder that is read may be Minari's, LeRobot's, imitation's or
    ALOHA's, and one that is written is Minari's unless --to says lerobot.
    --to mlagents writes a .demo that mlagents-learn reads with the right labels.
    --env or --action-bounds scales other tools' continuous actions to [-1, 1].
    """
    targets = [each for each in (destination, named) if each is not None]
    if len(targets) != 1:
        raise click.UsageError(
            "Give one SOURCE, and one DESTINATION. `demotools merge` joins several files."
        )
    output.print_result(
        demotools.convert(path, targets[0], **arguments), as_json, render_conversion
    )
