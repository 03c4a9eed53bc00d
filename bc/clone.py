"""The function under `demotools clone`."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bc.analysis import ActionAnalysis
from bc.batches import require_labels
from bc.offline import OfflineCloning
from bc.pilot import UPDATES, Pilot, run_pilot
from bc.planning import Plan, plan_clone
from bc.selection import CheckpointSelector
from bc.user_config import behavior_to_clone, demos_in
from demotools.config.loading import ConfigSource, config_label, load_config
from demotools.config.networks import NetworkSettings
from demotools.config.run import RunConfig
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.format.demo_file import ActionLayout, Paths, as_paths
from demotools.policy.encoders.vision import ImageTooSmallError, encoders_that_fit
from demotools.policy.io import policy_content
from demotools.policy.runtime import choose_device, seeded_torch
from demotools.rl.interfaces import Trainer
from demotools.rollout.api import chosen_seed
from demotools.spec import BehaviorSpec, SensorKind
from demotools.training.api import prepare_run
from demotools.training.demo_cache import DemoCache
from demotools.training.run_folder import RunFolder

logger = logging.getLogger("demotools.clone")

Section = dict[str, Any]

_LEAST_PILOT_UPDATES = 100
_MOST_LINEAR_INPUTS = 512
_CAMERA_LEARNING_RATE, _CAMERA_UPDATES = 1e-3, 2000


def clone(
    path: Paths | None,
    run_id: str,
    *,
    results_dir: StrPath = "results",
    seed: int | None = None,
    updates: int | None = None,
    mixture: int | None = None,
    head: str | None = None,
    history: int | None = None,
    chunk: int | None = None,
    delay: int | None = None,
    return_weight: float | None = None,
    config: ConfigSource | None = None,
    env: EnvSource | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    actions: ActionLayout | None = None,
    force: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """Learn a policy from .demo files alone. Returns what `train` does, with the "choices" made.

    What is None is chosen from the recordings, unless `config` gives it. `path` may be None if
    `config` names the demos. With `env`, the checkpoint that plays best there is kept.
    """
    RunFolder(Path(results_dir), run_id, False, force)  # Refuses a taken name before any work.
    seed, cache = chosen_seed(seed), DemoCache(choose_device(device))
    label, own_config = "The clone", None
    if config is not None:
        label, own_config = config_label(config), load_config(config)
        for remark in own_config.remarks():
            logger.warning("%s: %s", label, remark)
    name = behavior
    if not path:
        name, path, layout = demos_in(own_config, label, behavior)
        actions = actions or layout
    paths = [str(each) for each in as_paths(path)]
    dataset = cache.get(paths, actions)
    require_labels(dataset)
    spec = dataset.demos.spec
    name, given = behavior_to_clone(own_config, label, name or dataset.demos.behavior or "Behavior")
    flags = _flags(updates, mixture, head, history, chunk, delay, return_weight)
    given = _merged(given, flags)

    selector = None
    if env is not None:
        factory = EnvFactory.of(env, None, env_kwargs).with_flags(unity)
        selector = CheckpointSelector(factory, behavior, seed)
        selector.require_fit(spec, dataset.label)

    base = {
        "trainer_type": "bc",
        "network_settings": {"normalize": True, "vis_encode_type": _encoder_for(spec)},
        "behavioral_cloning": {"demo_path": paths[0] if len(paths) == 1 else paths},
        "demo_actions": actions,
    }
    analysis, chosen_head = ActionAnalysis(dataset), _chosen_head(given)
    network = _settings(
        name, _merged(base, {"network_settings": given.get("network_settings", {})})
    )
    rng, pilot = np.random.default_rng(seed), None
    pilot_updates = given.get("max_steps", UPDATES)
    if chosen_head in (None, "keys", "chunks") and (
        chosen_head or pilot_updates >= _LEAST_PILOT_UPDATES
    ):
        pilot = _pilot(
            analysis, network.behaviors[name].network_settings, pilot_updates, seed, label
        )
    plan = plan_clone(analysis, pilot, chosen_head, rng)
    section = _resolved(base, plan, given, spec)
    reasons = [why for key, why in plan.reasons.items() if not _is_given(key, given)]
    for reason in reasons:
        logger.info("%s", reason)

    def equip(trainer: Trainer) -> None:
        assert isinstance(trainer, OfflineCloning)
        trainer.selector = selector
        if pilot and section["policy"].get("action_head"):
            trainer.policy.rl_start = policy_content(pilot.policy, name, "bc")

    run = prepare_run(
        _settings(name, section), label, run_id, results_dir, seed, False, force, None, device
    )
    run.demos, run.on_trainer = cache, equip
    return run.execute(None) | {"choices": reasons}


def _settings(name: str, section: Section) -> RunConfig:
    return load_config({"behaviors": {name: section}})


def _pilot(
    analysis: ActionAnalysis, network: NetworkSettings, updates: int, seed: int, label: str
) -> Pilot:
    with seeded_torch(seed):
        try:
            return run_pilot(analysis, network, updates, np.random.default_rng(seed))
        except ImageTooSmallError as error:
            raise DemotoolsError(f"{label}: {error}") from None


def _flags(
    updates: int | None,
    mixture: int | None,
    head: str | None,
    history: int | None,
    chunk: int | None,
    delay: int | None,
    return_weight: float | None,
) -> Section:
    """As a behavior's section, with only what was given."""
    if chunk is not None and (head or "chunks") != "chunks":
        raise DemotoolsError(f"chunk belongs to the head `chunks`, and not to `{head}`.")
    action_head: Section | None = {"type": head} if head else None
    if chunk is not None:
        action_head = {"type": "chunks", "n_action_steps": chunk, "horizon": max(2 * chunk, 4)}
    if head == "mixture" and mixture:
        action_head, mixture = {"type": head, "components": mixture}, None
    sections: dict[str, Section] = {
        "policy": {"action_head": action_head, "history": history},
        "hyperparameters": {
            "mixture": mixture,
            "action_delay": delay,
            "return_weight": return_weight,
        },
    }
    flags: Section = {
        name: {k: v for k, v in own.items() if v is not None} for name, own in sections.items()
    }
    return flags | ({} if updates is None else {"max_steps": updates})


def _chosen_head(given: Section) -> str | None:
    if mixture := given["hyperparameters"].get("mixture"):
        return (
            given["policy"]
            .get("action_head", {})
            .get("type", "mixture" if mixture > 1 else "gaussian")
        )
    return given["policy"].get("action_head", {}).get("type")


def _resolved(base: Section, plan: Plan, given: Section, spec: BehaviorSpec) -> Section:
    """What the user gave lies over the plan."""
    planned: Section = {
        key: getattr(plan, key) for key in ("policy", "network_settings", "hyperparameters")
    }
    if plan.max_steps:
        planned["max_steps"] = plan.max_steps
        if spec.sensors_of(SensorKind.IMAGE):
            planned["max_steps"] = min(plan.max_steps, _CAMERA_UPDATES)
            plan.hyperparameters["learning_rate"] = _CAMERA_LEARNING_RATE
    section = _merged(_merged(base, planned), given)
    policy = section["policy"]
    if policy.get("action_head", {}).get("type") == "chunks" and policy["encoder"].get(
        "skip_connection"
    ):
        inputs = spec.vector_size * (1 + policy["history"])
        policy["action_head"].setdefault("linear_inputs", inputs * (inputs <= _MOST_LINEAR_INPUTS))
    return section


def _merged(under: Section, over: Section) -> Section:
    """A component of another type replaces the one under it whole, since its options differ."""
    merged = under | over
    for key in under.keys() & over.keys():
        low, high = under[key], over[key]
        if (
            isinstance(low, dict)
            and isinstance(high, dict)
            and high.get("type") in (None, low.get("type"))
        ):
            merged[key] = _merged(low, high)
    return merged


def _is_given(key: str, section: Section) -> bool:
    return key in section or any(
        _is_given(key, own) for own in section.values() if isinstance(own, dict)
    )


def _encoder_for(spec: BehaviorSpec) -> str:
    images = spec.sensors_of(SensorKind.IMAGE).values()
    return next(
        name
        for name in ("simple", "match3", "fully_connected")
        if all(name in encoders_that_fit(image.shape) for image in images)
    )
