"""The learning results as a Markdown table, and as curves against wall-clock time."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case
from learning import IMITATION, MLAGENTS, OURS
from matplotlib.figure import Figure

Result = dict[str, Any]

COLORS = {OURS: "#2563eb", MLAGENTS: "#ea580c", IMITATION: "#15803d"}
CURVE_POINTS = 40


def score(result: Result, value: Any) -> Any:
    """0 is random play and 1 the expert. Where falling is the aim, it is the episode's length."""
    if "falls" in result["case"]:
        return value
    return (value - result["random"]) / (result["expert"] - result["random"])


def results_of(results: list[Result], case: Case, trainer: str) -> list[Result]:
    own = (each for each in results if (each["case"], each["trainer"]) == (case.name, trainer))
    return sorted(own, key=lambda each: each["seed"])


def cell(results: list[Result], key: str = "return", with_seeds: bool = True) -> str:
    if not (scores := [score(result, result[key]) for result in results]):
        return ""
    median, *each = (f"{x:.{2 * (max(scores) < 5)}f}" for x in (statistics.median(scores), *scores))
    return f"**{median}** ({', '.join(each)})" if with_seeds and len(each) > 1 else median


def table(cases: list[Case], results: list[Result]) -> str:
    rows = [["case", "demos", OURS, "sampled", MLAGENTS, IMITATION], ["---"] * 6]
    for case in cases:
        ours, *peers = (results_of(results, case, trainer) for trainer in COLORS)
        shown, sampled = (cell(ours, key, False) for key in ("demonstrator", "sampled_return"))
        rows.append([case.name, shown, cell(ours), sampled, *map(cell, peers)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(cases: list[Case], results: list[Result], path: Path) -> None:
    shown = [case for case in cases if case.peer_seeds and not case.task.flaw]
    if not shown:
        return
    figure = Figure((3 * len(shown), 3), dpi=90, layout="constrained")
    row = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    for axes, case in zip(row, shown, strict=True):
        for trainer, color in COLORS.items():
            for result in results_of(results, case, trainer):
                stretches = np.array_split(result["curve"], min(CURVE_POINTS, len(result["curve"])))
                _, seconds, returns = np.array([part.mean(axis=0) for part in stretches]).T
                label = None if result["seed"] else trainer
                axes.plot(seconds, score(result, returns), color=color, label=label, linewidth=1.2)
        axes.set(title=case.name, xlabel="seconds")
        axes.grid(alpha=0.3)
    row[0].set_ylabel("score while exploring")
    row[0].legend()
    figure.savefig(path)
