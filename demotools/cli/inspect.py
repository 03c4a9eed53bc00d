from typing import Any

import click

import demotools
from demotools.cli import options, output
from demotools.data.assessment.text import render_comparison
from demotools.data.text import render_summary
from demotools.report.verdict_text import render_verdict


@click.command("inspect")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--episodes", "list_episodes", is_flag=True, help="Also list each episode.")
@click.option("--html", metavar="FILE", help="Write a page with charts and an episode player.")
@click.option("--model", metavar="MODEL", help="Score a run or an .onnx file on these steps.")
@click.option(
    "--against", metavar="PATH", help="Compare with these recordings, such as an agent's."
)
@options.actions
@options.force
@options.as_json
def command(
    paths: tuple[str, ...],
    html: str | None,
    model: str | None,
    against: str | None,
    force: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Show what recordings contain.

    Each PATH is a .demo file, or a folder that is summarized as one set. With several, --json
    prints a list, and --html treats them all as one set.
    --against also finds the states that those recordings reach, and PATH never shows.
    """
    summaries = [demotools.inspect(path, **arguments) for path in paths]
    actions = arguments["actions"]
    if html:
        whole = demotools.write_report(
            paths, html, model=model, against=against, actions=actions, force=force
        )
        summaries[0] |= whole if len(paths) == 1 else {}
        click.echo(f"Wrote {html}", err=True)
    for path, summary in zip(paths, summaries, strict=True):
        if model and summary["steps"] and "verdict" not in summary:
            summary["verdict"] = demotools.judge(path, model, actions=actions)
        if against and "against" not in summary:
            summary["against"] = demotools.compare(path, against, actions=actions)
    if as_json:
        output.print_json(summaries if len(paths) > 1 else summaries[0])
    else:
        click.echo("\n\n".join(map(_render, summaries)))


def _render(summary: dict[str, Any]) -> str:
    parts = [render_summary(summary)]
    if "verdict" in summary:
        parts.append(render_verdict(summary["verdict"]))
    if "against" in summary:
        parts.append(render_comparison(summary, summary["against"]))
    return "\n\n".join(parts)
