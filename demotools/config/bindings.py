"""Which key, button or axis plays which action. docs/recording.md describes the file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from demotools.config.loading import read_yaml, validated
from demotools.config.messages import problem
from demotools.config.values import Count, Positive, Settings
from demotools.errors import DemotoolsError
from demotools.spec import ActionSpec

_KEY_PAIRS = [("left", "right"), ("down", "up"), *map(tuple, ["ad", "sw", "qe", "fr", "jl", "ki"])]
_ARROWS = ["left", "right", "up", "down"]
_OTHER_KEYS = ["space", *"zxcvbnm1234567890tyuogh"]
_STICKS = ["stick 0", "-stick 1", "stick 2", "-stick 3"]  # A stick's up is negative.
_FACE_BUTTONS = 4


def _names(given: Any) -> Any:
    listed = given if isinstance(given, list) else [] if given is None else [given]
    return [" ".join(str(name).lower().split()) for name in listed]


Names = Annotated[list[str], BeforeValidator(_names)]


class Slider(Settings):
    """One continuous action."""

    minus: Names = Field(default_factory=list)
    plus: Names = Field(default_factory=list)
    axis: Names = Field(default_factory=list)

    @field_validator("axis")
    @classmethod
    def _are_axes(cls, names: list[str]) -> list[str]:
        for name in names:
            if not re.fullmatch(r"-?(mouse [xy]|stick \d{1,2})", name):
                raise problem(
                    f"'{name}' is no axis. Use mouse x, mouse y or stick N, with - to invert."
                )
        return names


class Switch(Settings):
    """One discrete branch. In the file, its choices stand beside `idle`."""

    idle: Count = 0
    choices: dict[Count, Names] = Field(default_factory=dict)

    @classmethod
    def modernize(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        choices = {key: data.pop(key) for key in list(data) if str(key).isdigit()}
        return {"choices": choices} | data


class Bindings(Settings):
    continuous: dict[Count, Slider] = Field(default_factory=dict)
    discrete: dict[Count, Switch] = Field(default_factory=dict)
    pause: Names = Field(default=["p"])
    discard: Names = Field(default=["backspace"])
    quit: Names = Field(default=["escape"])
    mark_good: Names = Field(default=["="])
    mark_bad: Names = Field(default=["-"])
    take_over: Names = Field(default=["left shift", "button 4"])
    next_agent: Names = Field(default=["tab"])
    fps: Positive | None = None

    @property
    def commands(self) -> dict[str, list[str]]:
        names = "pause", "discard", "quit", "mark_good", "mark_bad", "take_over", "next_agent"
        return {name: getattr(self, name) for name in names}

    def action_inputs(self) -> Iterator[str]:
        for slider in self.continuous.values():
            yield from (*slider.minus, *slider.plus)
        for switch in self.discrete.values():
            yield from (name for names in switch.choices.values() for name in names)


def load_bindings(spec: ActionSpec, path: Path | None) -> Bindings:
    """The file's, with a default for each action that it leaves out."""
    bindings = validated(Bindings, read_yaml(path), str(path)) if path else Bindings()
    _require_fit(bindings, spec, path)
    # A key that the user has given another job does not mark or switch agents as well.
    given = [bindings.commands.get(name, []) for name in bindings.model_fields_set]
    used = {*bindings.action_inputs(), *(name for names in given for name in names)}
    for command in {"mark_good", "mark_bad", "next_agent"} - bindings.model_fields_set:
        setattr(bindings, command, [n for n in bindings.commands[command] if n not in used])
    commands = {name: command for command, names in bindings.commands.items() for name in names}
    for name in set(bindings.action_inputs()) & set(commands):
        raise DemotoolsError(
            f"{path}: '{name}' is bound to an action and to {commands[name]}. Give "
            f"`{commands[name]}:` another key."
        )
    taken = {*commands, *bindings.action_inputs()}
    pairs = (pair for pair in _KEY_PAIRS if taken.isdisjoint(pair))
    for index in range(spec.continuous_size):
        if index not in bindings.continuous:
            pair = next(pairs, ())
            taken.update(pair)
            defaults = {
                "minus": [*pair[:1]],
                "plus": [*pair[1:]],
                "axis": _STICKS[index : index + 1],
            }
            bindings.continuous[index] = Slider.model_validate(defaults)
    arrows = [] if spec.continuous_size else _ARROWS
    keys = (key for key in (*arrows, *_OTHER_KEYS) if key not in taken)
    buttons = (name for n in range(_FACE_BUTTONS) if (name := f"button {n}") not in taken)
    for index, size in enumerate(spec.discrete_branches):
        if index not in bindings.discrete:
            # Choice 0 is doing nothing, except in a lone choice of two, which is left or right.
            first = 0 if arrows and spec.discrete_branches == (2,) else 1
            choices = {choice: _inputs(keys, buttons) for choice in range(first, size)}
            bindings.discrete[index] = Switch(choices=choices)
    return bindings


def _inputs(keys: Iterator[str], buttons: Iterator[str]) -> list[str]:
    key = next(keys, None)
    pad = f"hat {key}" if key in _ARROWS else next(buttons, None)
    return [name for name in (key, pad) if name]


def _require_fit(bindings: Bindings, spec: ActionSpec, path: Path | None) -> None:
    places = [f"continuous.{i}" for i in bindings.continuous if i >= spec.continuous_size]
    for index, switch in bindings.discrete.items():
        size = spec.discrete_branches[index] if index < spec.discrete_size else 0
        places += [f"discrete.{index}.{n}" for n in (*switch.choices, switch.idle) if n >= size]
    if places:
        raise DemotoolsError(
            f"{path}: {places[0]} does not exist in the actions ({spec.describe()}). Count from 0."
        )
