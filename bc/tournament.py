"""`clone --env`: trains a few unlike candidates briefly, and chooses among them by playing."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bc.analysis import ActionAnalysis
from bc.arena import Arena, Candidate, beats
from bc.budget import TimeBudget, with_updates
from bc.choosing import MIN_PILOT_UPDATES, ClonePlan, ClonePlanner, given_head
from bc.presets import Preset, chunks_preset, needs_caution
from demotools.errors import Stopped
from demotools.interrupts import stop_event
from demotools.policy.snapshot import Snapshot
from demotools.rl.demonstrations import DemoDataset
from demotools.rollout.significance import standard_error
from demotools.spec import Array

Table = dict[str, Any]

_MAX_CANDIDATES = 6
_MAX_BRIEF_UPDATES = 1500
_TRAINING_SHARE = 0.25  # Of the time that is left, if that is limited.


class Choice(NamedTuple):
    plan: ClonePlan
    table: Table | None = None
    candidate: Snapshot | None = None  # The plan's briefly trained clone, which a stop saves.


def choose_by_playing(
    planner: ClonePlanner, demos: DemoDataset, arena: Arena, seed: int, budget: TimeBudget
) -> Choice:
    """The rules' own choice stays unless another is better by more than chance."""
    plans = candidates(planner)
    if len(plans) < 2:
        return Choice(planner.plan())
    share = _TRAINING_SHARE * arena.workers / len(plans)
    limits = [budget.fitted(plan, demos, seed, share).settings.max_steps for plan in plans]
    brief = [
        with_updates(plan, min(plan.settings.max_steps // 2, limit, _MAX_BRIEF_UPDATES))
        for plan, limit in zip(plans, limits, strict=True)
    ]
    trained = arena.train(brief, seed)
    by_rules = next(trained)
    try:
        return _compare(plans, [by_rules, *trained], arena, seed)
    except Stopped:
        stop_event().set()  # The Editor raises it without Ctrl-C.
        return Choice(plans[0], None, by_rules.snapshot)


def _compare(plans: list[ClonePlan], trained: list[Candidate], arena: Arena, seed: int) -> Choice:
    snapshots, verdicts = zip(*trained, strict=True)
    returns = list(arena.play(snapshots, seed))
    if is_played := bool(np.ptp(returns) > 0):
        best = int(np.mean(returns, axis=1).argmax())
        if best:  # The best of several may have had luck, so it meets the rules' choice again.
            again = arena.play([snapshots[0], snapshots[best]], seed + arena.episodes)
            for index, more in zip((0, best), again, strict=True):
                returns[index] = np.append(returns[index], more)
            if not (beats(returns[best], returns[0]) and again[1].mean() >= again[0].mean()):
                best = 0
        how = "played best" if best else "was not beaten in play"
    else:
        best = _best_on_held_out(verdicts)
        how = "is kept by its held-out episodes, since the environment gave all the same reward"
    rows = [_row(*each) for each in zip(plans, verdicts, returns, strict=True)]
    rows = [row | {"chosen": index == best} for index, row in enumerate(rows)]
    reason = f"Of {len(plans)} candidates, `{rows[best]['name']}` {how}."
    plan = replace(plans[best], reasons=[*plans[best].reasons, reason])
    table = {"chosen_by": "play" if is_played else "held_out", "rows": rows}
    return Choice(plan, table, snapshots[best])


def _best_on_held_out(verdicts: tuple[dict[str, Any], ...]) -> int:
    """The rules' choice, unless the verdict finds it poor.

    Among sound clones, the one that explains most is often the one that plays worst.
    """
    sound = [index for index, each in enumerate(verdicts) if each.get("rating") != "poor"]
    if 0 in sound:
        return 0
    return max(sound, key=lambda index: verdicts[index].get("explained") or 0, default=0)


def _row(plan: ClonePlan, verdict: dict[str, Any], returns: Array) -> dict[str, Any]:
    return {
        "name": describe(plan),
        "rating": verdict.get("rating"),
        "explained": verdict.get("explained"),
        "mean_return": float(returns.mean()),
        "standard_error": standard_error(returns),
        "episodes": len(returns),
    }


def describe(plan: ClonePlan) -> str:
    policy, training = plan.settings.policy, plan.settings.hyperparameters.model_dump()
    head = policy.action_head
    parts = [head.type if head else "gaussian"]
    if head and head.type == "chunks":
        parts[0] += f" of {head.options.get('n_action_steps')}"
        parts += ["keys"] * any(head.options.get("levels") or ())
    parts.append(f"history {policy.history or 0}")
    parts += [f"delay {training['action_delay']}"] * bool(training["action_delay"])
    parts += [f"noise {training['observation_noise']:g}"] * bool(training["observation_noise"])
    return ", ".join(parts)


def candidates(planner: ClonePlanner) -> list[ClonePlan]:
    """The rules' choice comes first. None differs from it in a setting that the user gave."""
    if planner.given.get("max_steps", np.inf) < MIN_PILOT_UPDATES:
        return []
    plans: dict[str, ClonePlan] = {}
    for preset in _presets(planner):
        plan = planner.plan(preset)
        plans.setdefault(describe(plan), plan)
    return list(plans.values())[:_MAX_CANDIDATES]


def _presets(planner: ClonePlanner) -> Iterator[Preset]:
    """The most unlike come first."""
    analysis, given = planner.analysis, given_head(planner.given)
    for_people = "chunks" if analysis.smooth_axes else "keys"
    yield planner.preset
    if given not in (None, "keys", "chunks"):
        return
    if given is None:
        yield planner.preset_for("gaussian")
    yield (base := planner.preset_for(given or for_people))
    head = base.policy.action_head
    assert head is not None
    if given != "keys" and any(analysis.levels):
        smooth = ActionAnalysis(analysis.demos, finds_keys=False)
        yield chunks_preset(smooth, needs_caution(smooth))
    if head.type == "chunks" and analysis.smooth_axes:
        caution = None if needs_caution(analysis) else "Play showed that it helps"
        yield chunks_preset(analysis, caution)
    if base.policy.history:
        varied = deepcopy(base)
        varied.policy.history = 0
        yield varied
    if head.type == "keys":
        delay = base.training.action_delay
        for other in (0, 2 * delay) if delay else (2,):
            varied = _varied(base, "action_delay")
            varied.training.action_delay = other
            yield varied
    else:
        steps, horizon = head.options["n_action_steps"], head.options["horizon"]
        for other in (2 * steps, max(steps // 2, 1)):
            varied = _varied(base, "n_action_steps")
            options = {"n_action_steps": other, "horizon": max(horizon, other)}
            varied.policy.action_head = head.with_options(**options)
            yield varied


def _varied(preset: Preset, key: str) -> Preset:
    """A copy, without the reason for the setting that is about to change."""
    varied = deepcopy(preset)
    varied.reasons.pop(key, None)
    return varied
