"""Options that several commands share."""

import json
from typing import Any

import click


def _json_object(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    try:
        value = {} if text is None else json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise click.BadParameter("""give a JSON object, such as '{"size": 3}'.""")
    return value


def listed(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]


def pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in each for each in given):
        raise click.BadParameter(f"give it as {param.metavar}.")
    return dict(each.split("=", 1) for each in given)


def numbers(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(
            "give numbers with commas between them, such as 0.8,0.2."
        ) from None


COUNT = click.IntRange(min=1)

seed = click.option(
    "--seed", type=click.IntRange(-1, 2**32 - 1), metavar="S", help="Makes the result repeatable."
)
env_kwargs = click.option(
    "--env-kwargs", metavar="JSON", callback=_json_object, help="Arguments for the environment."
)
stochastic = click.option(
    "--stochastic", is_flag=True, help="Sample a trained policy's actions, not its likeliest."
)
device = click.option("--device", help="cpu (the default), cuda, cuda:N, or auto for any GPU.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force = click.option("--force", is_flag=True, help="Replace earlier output.")
paths = click.argument("path", metavar="PATH...", nargs=-1, required=True)
output = click.option("-o", "--output", required=True, metavar="FILE", help="The .demo to write.")
actions = click.option(
    "--actions",
    type=click.Choice(["next", "same"]),
    help="Which record holds the action taken on an observation [default: detected].",
)
fingerprint = click.option(
    "--fingerprint", metavar="CODE", help="From a report: refuse PATH if it has changed since."
)
ENV_HELP = "A Gymnasium id, module:Id, a PettingZoo module, a Unity player's path, or editor."
behavior = click.option("--behavior", metavar="NAME", help="The one to play, if ENV has several.")
num_envs = click.option(
    "--num-envs", type=COUNT, metavar="N", help="Workers, each with its own ENV."
)
max_episode_steps = click.option(
    "--max-episode-steps", type=COUNT, metavar="N", help="[default: ENV's limit, or 30,000]"
)
ray = click.option("--ray", metavar="ADDRESS", help="Run the workers on a Ray cluster, or `local`.")
bindings = click.option("--bindings", metavar="FILE", help="A YAML file of keys, for a human.")
