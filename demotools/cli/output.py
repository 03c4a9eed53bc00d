"""Results go to stdout; progress and warnings go to stderr."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from demotools.cli.model_text import render_model
from demotools.data.text import counted, describe_arrivals, number, printable, spread
from demotools.report.verdict_text import render_verdict


class StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + printable(record.getMessage()), file=sys.stderr)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_result(
    result: dict[str, Any], as_json: bool, render: Callable[[dict[str, Any]], str]
) -> None:
    if as_json:
        print_json(result)
    else:
        click.echo(render(result))


def print_episodes(result: dict[str, Any]) -> None:
    stopped = " (stopped early)" if result["interrupted"] else ""
    click.echo(f"episodes  {result['episodes']:,}{stopped}")
    error = result["standard_error"]
    sureness = "" if error is None else f"; the mean's standard error is {number(error)}"
    click.echo(f"return    {spread(result, '_return')}{sureness}")
    click.echo(f"length    {spread(result, '_length')}")
    if (rate := result["success_rate"]) is not None:
        source = result.get("success_by")
        click.echo(f"success   {rate:.0%}{f', by the {source}' * bool(source)}")
    endings = {"timed_out": "ran out of time", "cut": "were cut", "stalled": "stalled"}
    if counts := [f"{result[key]:,} {words}" for key, words in endings.items() if result[key]]:
        click.echo(f"endings   {', '.join(counts)}")


def print_run(result: dict[str, Any], command: str = "demotools train") -> None:
    for name, report in result["behaviors"].items():
        if "validation" in report.get("clone", {}):
            _print_clone(f"The clone of {printable(name)}", report["clone"])
        if "validation" in report:
            _print_clone(printable(name), report)
        elif "taught_steps" in report:
            click.echo(f"{printable(name)}: fitted to {report['taught_steps']:,} corrected steps")
        else:
            pace = f"{report['steps']:,} steps ({report['steps_per_second']:,.0f} a second)"
            click.echo(f"{printable(name)}: {pace}")
            click.echo("".join(f"{line}\n" for line in _shipped_lines(report)), nl=False)
        if report["model"]:
            click.echo(f"Model for Unity: {report['model']}")
            click.echo(render_model(report))
    if result["saved"]:
        click.echo(f"Saved to {result['folder']}")
    if result["saved"] and result["interrupted"]:
        click.echo(f"Stopped early. `{command}` continues the run with --resume.")
    elif result["interrupted"]:
        click.echo("Stopped. Nothing was saved.")


def _shipped_lines(report: dict[str, Any]) -> Iterator[str]:
    """Which policy the model is, and its own score."""
    shipped, mean = report.get("shipped", {"steps": report["steps"]}), report["mean_return"]
    if shipped["steps"] < report["steps"] and not shipped["steps"]:
        yield "Training did not clearly improve on the starting policy, so that is the model."
    elif shipped["steps"] < report["steps"]:
        yield f"The model is the policy of step {shipped['steps']:,}, which beat the last one."
    if arrivals := report.get("arrivals"):
        yield "How often and how soon each ends as the good takes do:"
        yield from (
            f"  {who:<8}{describe_arrivals(each)}" for who, each in arrivals.items() if each
        )
    elif likeness := report.get("likeness"):
        yield "No episode earned a reward. The likeness to the recorded states, from 0 to 1:"
        yield from (f"  {who:<8}{each:.2f}" for who, each in likeness.items() if each is not None)
    elif shipped.get("scored_on") == "evaluation":
        error = f" ± {shipped['standard_error']:.3f}" if shipped.get("standard_error") else ""
        episodes = counted(shipped["episodes"], "episode")
        yield f"The model's mean return is {shipped['mean_return']:.3f}{error}, over {episodes}."
    elif (mean := shipped.get("mean_return", mean)) is not None:
        yield (
            f"In training, with its exploration, it had a mean return of {mean:.3f}. "
            "`demotools eval` measures the model itself."
        )


def _print_clone(name: str, report: dict[str, Any]) -> None:
    held_out = report["validation"]["validation_steps"]
    scored = "held-out steps" if held_out else "its training steps (none held out)"
    click.echo(f"{name}: loss {report['validation']['loss']:.4f} on {scored}")
    if "verdict" in report:
        click.echo(render_verdict(report["verdict"]))
    if table := report.get("candidates"):
        click.echo(_render_candidates(table))
    if best := report.get("selection"):
        click.echo(
            f"Kept the checkpoint after {best['updates']:,} updates, whose mean return over "
            f"{best['episodes']} episodes was {best['mean_return']:.4g}."
        )


def _render_candidates(table: dict[str, Any]) -> str:
    is_played = table["chosen_by"] == "play"
    lines = [
        "Candidates, trained briefly and played on the same seeds:"
        if is_played
        else "Candidates, trained briefly. No reward told them apart, so held-out takes chose:"
    ]
    width = max(len(row["name"]) for row in table["rows"])
    for row in table["rows"]:
        explained = "?" if row["explained"] is None else f"{row['explained']:.0%}"
        parts = [row["name"].ljust(width), f"explains {explained:>4}"]
        if is_played:
            score = f"{row['mean_return']:.4g} ± {row['standard_error']:.2g}"
            parts.append(f"return {score} in {row['episodes']} episodes")
        else:
            parts.append(f"verdict {row['rating']}")
        lines.append(f"{'*' if row['chosen'] else ' '} {'  '.join(parts)}".rstrip())
    return "\n".join(lines)
