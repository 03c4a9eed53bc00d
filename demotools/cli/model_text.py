"""An exported model's files and Inspector settings, as a terminal shows them."""

from collections.abc import Iterator
from typing import Any

from demotools.data.text import printable
from demotools.sensor_names import is_agents_own_vector

_PACKAGES = {"barracuda": "2.x (Barracuda)", "sentis": "3.0 or later (Sentis)"}


def render_model(exported: dict[str, Any]) -> str:
    """`exported` is the result of `export`, or a behavior's report."""
    settings, runtime = exported["inspector"], exported["runtime"]
    package = _PACKAGES[runtime] if runtime else "2.0 or later"
    lines = [
        f"It is for com.unity.ml-agents {package}. It has {settings['model_bytes'] / 1e6:.3g} MB, "
        f"and a decision takes {1e3 * settings['seconds_per_decision']:.2g} ms here.",
        "Set in the Inspector:",
        *(f"  {label:<25}{text}" for label, text in _rows(settings)),
    ]
    if padded := [each["name"] or "unnamed" for each in settings["sensors"] if each["padded"]]:
        lines.append(
            f"The Inspector will warn that the shape of {', '.join(padded)} does not match. That "
            "is expected: the model pads these inputs, since Unity would mishandle them otherwise."
        )
        if not runtime and "models" not in exported:
            lines.append("For package 2.x, `export --runtime barracuda` avoids the warning.")
    if "models" in exported:
        lines.append("Each of these is right on one package only, and pads as little as it can:")
        lines += [f"  {_PACKAGES[name]}: {path}" for name, path in exported["models"].items()]
    return "\n".join(map(printable, lines))


def _rows(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Behavior Name", settings["behavior_name"]
    for index, sensor in enumerate(settings["sensors"]):
        if is_agents_own_vector(sensor["name"]):
            sizes = f"Space Size {sensor['shape'][0]}, Stacked Vectors {sensor['stacked']}"
            yield "Vector Observation", sizes
        else:
            yield f"Sensor {index}", _sensor(sensor)
    yield "Continuous Actions", str(settings["continuous_actions"])
    branches = settings["discrete_branches"]
    yield "Discrete Branches", f"{len(branches)}, of sizes {branches}" if branches else "0"
    period = "the same as when it was recorded or trained"
    if count := settings["history_decisions"]:
        period += f"; it looks back {count} of those decisions"
    if (count := settings["chunk_decisions"]) > 1:
        period += f"; it plays each plan for {count} decisions"
    yield "Decision Period", period
    sampled = "on, to play as `eval` does; off, the model samples its actions"
    yield "Deterministic Inference", sampled if settings["samples_by_default"] else "on or off"


def _sensor(sensor: dict[str, Any]) -> str:
    texts = {
        "image": "{0} channels, height {1}, width {2}",
        "buffer": "Max Num Observables {0}, Observable Size {1}",
    }
    shape = sensor["shape"]
    sizes = texts.get(sensor["kind"], "x".join(map(str, shape)) + " values").format(*shape)
    stacked = f", stacked {sensor['stacked']} times" * (sensor["stacked"] > 1)
    name = f"{sensor['name']}: " if sensor["name"] else ""
    return f"{name}{sizes}{stacked}{', Goal Signal' * sensor['goal']}"
