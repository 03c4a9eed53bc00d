from typing import Any

import click

import demotools
from demotools.cli import options


@click.command("export")
@click.argument("run")
@click.option("-o", "--output", required=True, metavar="FILE", help="The .onnx to write.")
@options.force
def command(**arguments: Any) -> None:
    """Write a trained policy as an .onnx model for Unity.

    RUN is a run's folder, a behavior's folder in it, or a checkpoint.
    """
    click.echo(f"Saved to {demotools.export(**arguments)['model']}")
