"""The flags of `mlagents-learn` that concern Unity, for every command that can connect to it."""

import shlex
from typing import Any

import click

from demotools.cli.options import COUNT

_PORT = click.IntRange(1, 65535)
_POSITIVE = click.FloatRange(min=0, min_open=True)


class UnityCommand(click.Command):
    """Adds the flags, and hands them to the command as one argument, `unity`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        flags: dict[str, dict[str, Any]] = {
            "--no-graphics": {
                "is_flag": True,
                "default": None,
                "help": "Run a player without a window.",
            },
            "--time-scale": {
                "type": _POSITIVE,
                "metavar": "X",
                "help": "Unity's speed [default: 20].",
            },
            "--base-port": {"type": _PORT, "metavar": "N", "help": "[default: 5005; editor: 5004]"},
            "--listen": {
                "metavar": "ADDRESS",
                "help": "Where Unity connects [default: 127.0.0.1].",
            },
            "--timeout-wait": {
                "type": _POSITIVE,
                "metavar": "S",
                "help": "Seconds to wait for Unity [default: 60].",
            },
            "--num-areas": {"type": COUNT, "metavar": "N", "help": "Training areas in the scene."},
            "--env-args": {"metavar": "ARG...", "help": "The rest of the line goes to the player."},
        }
        self._flags = [click.Option([name], **details) for name, details in flags.items()]
        self.params += self._flags

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--env-args" in args:
            place = args.index("--env-args")
            args = [*args[:place], f"--env-args={shlex.join(args[place + 1 :])}"]
        rest = super().parse_args(ctx, args)
        unity = {flag.name: ctx.params.pop(flag.name or "", None) for flag in self._flags}
        if unity["env_args"] is not None:
            unity["env_args"] = shlex.split(unity["env_args"])
        ctx.params["unity"] = unity
        return rest
