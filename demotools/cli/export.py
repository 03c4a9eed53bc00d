from typing import Any

import click

import demotools
from demotools.cli import options
from demotools.cli.model_text import render_model


@click.command("export")
@click.argument("run")
@click.option("-o", "--output", required=True, metavar="FILE", help="The .onnx to write.")
@click.option(
    "--runtime",
    type=click.Choice(["sentis", "barracuda"]),
    help="Package 2.x has Barracuda [default: that of the training, or else both].",
)
@options.force
def command(**arguments: Any) -> None:
    """Write a trained policy as an .onnx model for Unity.

    RUN is a run's folder, a behavior's folder in it, or a checkpoint.
    """
    exported = demotools.export(**arguments)
    click.echo(f"Saved to {exported['model']}")
    click.echo(render_model(exported))
