"""Chooses a clone's settings from its recordings. docs/cloning.md explains the rules."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bc.analysis import ActionAnalysis
from bc.pilot import Pilot
from demotools.errors import DemotoolsError
from demotools.spec import SensorKind

Section = dict[str, Any]


_SCRIPT_ERROR = 0.25  # Of repeating the last action's.
_SCRIPT_KEY_ERROR = 0.1  # Of the keys' variance.
_PERSISTENT = 0.3  # Autocorrelation of the pilot's errors.
_NOISE_KURTOSIS = 4.0
_CHUNK_CORRELATION, _MOST_ACTION_STEPS = 0.6, 8
_POSITION_CONTROL = 0.5  # Of the actions' variance, explained linearly.
_MANY_EPISODES = 100
_STEPS_PER_EPISODE = 300  # A longer episode counts as several.
_CHUNK_EPOCHS, _CHUNK_UPDATES, _BATCH_SIZE = 80, (1000, 4800), 256

# Held-out loss ranks these policies badly, so they never stop early.
_FOR_PEOPLE = {"early_stopping": False, "validation_checks": 10, "warmup_fraction": 0.03}


@dataclass
class Plan:
    """A behavior's config, less its demos, and a sentence for each choice."""

    policy: Section = field(default_factory=lambda: {"sampled_export": False})
    network_settings: Section = field(default_factory=dict)
    hyperparameters: Section = field(default_factory=dict)
    max_steps: int | None = None
    reasons: dict[str, str] = field(default_factory=dict)  # By the setting that each explains.


def plan_clone(
    analysis: ActionAnalysis, pilot: Pilot | None, head: str | None, rng: np.random.Generator
) -> Plan:
    """`head` is the user's choice, if there is one."""
    plan, spec = Plan(), analysis.demos.demos.spec
    if head is None and pilot is not None:
        head, plan.reasons["action_head"] = _choose_head(analysis, pilot)
    if spec.sensors_of(SensorKind.IMAGE):
        plan.hyperparameters["image_shift"] = 0.05
    if head not in ("keys", "chunks"):
        return plan

    if head == "keys" and analysis.smooth_axes:
        raise DemotoolsError(
            f"{analysis.demos.label}: continuous action {analysis.smooth_axes[0]} takes many "
            "values, so it is no key. Use the head `chunks`."
        )
    plan.policy |= {
        "history": int(spec.vector_size > 0),
        "action_head": {"type": head, "levels": analysis.levels},
    }
    plan.hyperparameters |= _FOR_PEOPLE
    if axes := [f"{axis} takes {own}" for axis, own in enumerate(analysis.levels) if own]:
        plan.reasons["levels"] = (
            f"Continuous actions are keys where they take few values: {'; '.join(axes[:4])}."
        )
    _plan_keys(plan) if head == "keys" else _plan_chunks(plan, analysis)
    _plan_return_weight(plan, analysis, 5.0 if head == "keys" else 1.0)
    copies = analysis.copies_of_last_keys  # A pilot that sees those makes no lasting errors.
    if (
        head == "keys"
        and pilot
        and pilot.keys
        and (copies or pilot.keys.autocorrelation > _PERSISTENT)
    ):
        _plan_delay(plan, analysis.reaction_delay(rng))
    if copies:
        plan.policy["ignored_values"] = copies
        plan.reasons["ignored_values"] = (
            f"It ignores the observed values {copies}, which repeat the last key: a clone that "
            "sees its own action learns to hold it."
        )
    return plan


def _choose_head(analysis: ActionAnalysis, pilot: Pilot) -> tuple[str, str]:
    smooth, keys = pilot.smooth, pilot.keys
    if smooth and smooth.beside_repeating > _SCRIPT_ERROR:
        is_erratic = not analysis.correlation_time(_CHUNK_CORRELATION, 1)
        is_noise = is_erratic or smooth.kurtosis < _NOISE_KURTOSIS
        if smooth.autocorrelation > _PERSISTENT or not is_noise:
            return "chunks", (
                f"Head `chunks`: a plain clone's squared error is {smooth.beside_repeating:.2f} "
                "times that of repeating the last action, as with a person or several routes."
            )
        if not (keys and keys.autocorrelation > _PERSISTENT):
            return "gaussian", (
                "Head `gaussian`: what it cannot explain is noise, which it averages out."
            )
    is_uncertain = keys and (keys.unexplained > _SCRIPT_KEY_ERROR or analysis.copies_of_last_keys)
    if keys and is_uncertain and keys.beside_repeating > _SCRIPT_ERROR:
        head = "chunks" if analysis.smooth_axes else "keys"
        return head, (
            f"Head `{head}`: the observations leave the keys uncertain, so each is played at its "
            "rate, by dithering."
        )
    return "gaussian", "Head `gaussian`: the observations determine the actions, as for a script."


def _plan_keys(plan: Plan) -> None:
    plan.policy["encoder"] = {"type": "default", "dropout": 0.2}
    noise = {"observation_noise": 0.1, "history_noise": 0.1}
    plan.hyperparameters |= noise | {"learning_rate": 3e-3, "weight_decay": 0.05}
    plan.max_steps = 2000


def _plan_chunks(plan: Plan, analysis: ActionAnalysis) -> None:
    demos, head = analysis.demos, plan.policy["action_head"]
    observed, episodes = demos.demos.spec.vector_size, len(demos.demos.lengths)
    steps = max(analysis.correlation_time(_CHUNK_CORRELATION, _MOST_ACTION_STEPS), 1)
    is_scarce = max(episodes, len(demos.steps) / _STEPS_PER_EPISODE) < observed
    # Planning anew helps where the clone knows its way, and compounds errors where it does not.
    played = steps if is_scarce else -(-steps // 2)
    head |= {"n_action_steps": played, "horizon": max(2 * steps, 4)}
    plan.reasons["n_action_steps"] = (
        f"It plays {played} steps of each chunk, since the actions stay correlated for {steps}."
    )
    plan.policy["encoder"] = {"type": "default", "residual": True, "skip_connection": True}
    plan.hyperparameters |= {"learning_rate": 2e-3, "weight_decay": 0.01}
    if not is_scarce:
        plan.network_settings = {"hidden_units": 256, "num_layers": 3}
        plan.policy["encoder"]["dropout"] = 0.1
        if episodes >= _MANY_EPISODES:  # A smaller share of them is enough for the verdict.
            plan.hyperparameters |= {"validation_fraction": 0.05, "final_phase_fraction": 0.1}
        updates = _CHUNK_EPOCHS * len(demos.steps) // _BATCH_SIZE
        plan.max_steps = int(np.clip(updates, *_CHUNK_UPDATES))
        return
    head["candidates"], plan.max_steps = 1, 2000
    plan.hyperparameters |= {"observation_noise": 0.3, "history_noise": 1.0}
    plan.reasons["observation_noise"] = (
        f"{episodes} episodes are few for {observed} observed values, so it trains a small network "
        "on noisy inputs, with one candidate chunk."
    )
    # Under that noise, a clone of position targets asks for about where it already is, and stalls.
    if (delay := 3 * steps // 4) and analysis.linear_share() > _POSITION_CONTROL:
        plan.hyperparameters["action_delay"] = delay
        plan.reasons["action_delay"] = (
            f"The actions look like position targets, so it aims {delay} steps ahead."
        )


def _plan_return_weight(plan: Plan, analysis: ActionAnalysis, weight: float) -> None:
    returns = analysis.demos.demos.returns
    returns = returns[np.isfinite(returns)]
    if analysis.demos.has_mixed_returns:
        plan.hyperparameters["return_weight"] = weight
        plan.reasons["return_weight"] = (
            f"Better episodes count for more: returns range from {returns.min():.4g} to "
            f"{returns.max():.4g}."
        )


def _plan_delay(plan: Plan, delay: int) -> None:
    # Half, since history lets the clone anticipate too, and too early is far worse than too late.
    if delay // 2:
        plan.hyperparameters["action_delay"] = delay // 2
        plan.reasons["action_delay"] = (
            f"The keys follow what was seen {delay} steps before, so labels move "
            f"{delay // 2} steps earlier."
        )
