from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.cli.verdict import render_verdict
from demotools.data.text import render_summary


@click.command("inspect")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--episodes", "list_episodes", is_flag=True, help="Also list each episode.")
@click.option("--html", metavar="FILE", help="Write a page with charts and an episode player.")
@click.option("--model", metavar="MODEL", help="Score a run or an .onnx file on these steps.")
@options.actions
@options.force
@options.as_json
def command(
    paths: tuple[str, ...],
    html: str | None,
    model: str | None,
    force: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Show what recordings contain.

    Each PATH is a .demo file, or a folder that is summarized as one set. With several, --json
    prints a list, and --html treats them all as one set.
    """
    summaries = [demotools.inspect(path, **arguments) for path in paths]
    for path, summary in zip(paths, summaries, strict=True):
        if model and summary["steps"]:
            summary["verdict"] = demotools.judge(path, model, actions=arguments["actions"])
    if html:
        whole = demotools.write_report(
            paths, html, model=model, actions=arguments["actions"], force=force
        )
        summaries[0] |= whole if len(paths) == 1 else {}
        click.echo(f"Wrote {html}", err=True)
    if as_json:
        output.print_json(summaries if len(paths) > 1 else summaries[0])
    else:
        click.echo("\n\n".join(map(_render, summaries)))


def _render(summary: dict[str, Any]) -> str:
    verdict = f"\n\n{render_verdict(summary['verdict'])}" if "verdict" in summary else ""
    return render_summary(summary) + verdict
