from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.assessment.text import render_assessment, set_name
from demotools.data.text import printable, render_findings


@click.command("validate")
@options.paths
@click.option("--env", metavar="ENV", help="Also check that the recordings fit this environment.")
@options.env_kwargs
@options.actions
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Say whether recordings are good enough, what is wrong with them, and what to do.

    The exit status is 1 if there is an error, and 0 if there are only warnings or flaws.
    """
    result = demotools.validate(**arguments)
    output.print_result(result, as_json, _render)
    if result["errors"]:
        raise click.exceptions.Exit(1)


def _render(result: dict[str, Any]) -> str:
    are_several = len(result["assessments"]) > 1
    parts = [
        f"{printable(set_name(each))}: " * are_several + render_assessment(each)
        for each in result["assessments"]
    ]
    return "\n\n".join([*parts, render_findings(result)])
