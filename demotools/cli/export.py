from typing import Any

import click

import demotools
from demotools.cli import options, output


@click.command("export")
@click.argument("run")
@click.option("-o", "--output", required=True, metavar="FILE", help="The .onnx to write.")
@click.option(
    "--runtime",
    type=click.Choice(["sentis", "barracuda"]),
    help="Write for this one only. Package 2.x has Barracuda.",
)
@options.force
def command(**arguments: Any) -> None:
    """Write a trained policy as an .onnx model for Unity.

    RUN is a run's folder, a behavior's folder in it, or a checkpoint.
    """
    exported = demotools.export(**arguments)
    click.echo(f"Saved to {exported['model']}")
    output.print_runtimes(exported)
