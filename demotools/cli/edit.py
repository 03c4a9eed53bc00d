from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.text import render_written


@click.command("edit")
@options.paths
@options.output
@click.option("--good", metavar="LIST", help="Mark these episodes good: 0,3,5-9, or `rest`.")
@click.option("--bad", metavar="LIST", help="Mark these bad. `rest` are those with no mark.")
@click.option("--unmark", metavar="LIST", help="Remove their marks; 0- is all.")
@click.option(
    "--cut",
    multiple=True,
    metavar="EPISODE:FIRST-LAST",
    help="Remove these steps, counted from 1: 3:40-55. May be repeated.",
)
@click.option(
    "--trim-idle", is_flag=True, help="Remove steps whose actions are all 0, where they can go."
)
@click.option(
    "--max-idle",
    type=click.IntRange(min=0),
    metavar="N",
    help="Trim, but keep N steps of each stretch.",
)
@click.option("--name", help="Rename the demonstration, as Unity's inspector shows it.")
@click.option("--behavior", metavar="NAME", help="Rename the behavior.")
@click.option("--scale-rewards", type=float, metavar="X")
@click.option(
    "--scale-actions",
    metavar="LIST",
    callback=options.numbers,
    help="One factor, or one per continuous action.",
)
@click.option(
    "--drop-sensor", "drop_sensors", multiple=True, metavar="SENSOR", help="May be repeated."
)
@click.option(
    "--sensors",
    metavar="LIST",
    callback=options.listed,
    help="Keep these, in this order: 1,0,pad:3.",
)
@click.option(
    "--rename-sensor",
    "rename_sensors",
    multiple=True,
    metavar="SENSOR=NAME",
    callback=options.pairs,
)
@click.option(
    "--sensor-values",
    multiple=True,
    metavar="SENSOR=LIST",
    callback=options.pairs,
    help="Its new values, by their old indices: 0=0-3,5,pad:2.",
)
@click.option("--continuous", metavar="LIST", help="The new continuous actions: 1,0,pad.")
@click.option(
    "--branches", metavar="LIST", help="The new branches, with any new size: 1,0:5,pad:2."
)
@click.option(
    "--image-order",
    type=click.Choice(["chw", "hwc"], case_sensitive=False),
    help="How PATH stores uncompressed images; ML-Agents 3.0.0 to 4.0.0 write hwc.",
)
@options.fingerprint
@options.actions
@options.force
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Write a changed copy of a recording.

    A SENSOR is an index or a name, as `demotools inspect` shows them for the input.
    """
    output.print_result(demotools.edit(**arguments), as_json, render_written)
