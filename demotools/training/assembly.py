"""Builds a behavior's trainer: fresh, from an earlier policy, or resumed."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from demotools import plugins
from demotools.config.behavior import BehaviorSettings, NetworkSettings
from demotools.config.values import DemoPath
from demotools.episode import Demonstrations
from demotools.errors import DemotoolsError
from demotools.format.demo_file import ActionLayout, as_paths
from demotools.format.reader import load
from demotools.policy.policy import Architecture, Policy
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import Trainer, TrainingContext
from demotools.spec import BehaviorSpec, SensorKind, require_fit
from demotools.training.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

# A clone of a steady demonstrator has almost no spread, and RL needs some to explore.
_LEAST_EXPLORATION_NOISE = 0.1


def trainer_class(settings: BehaviorSettings) -> type[Trainer]:
    return plugins.load_plugin(plugins.TRAINERS, settings.trainer_type)


class DemoCache:
    """Loads each demo path once, however many sections name it."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._sets: dict[tuple[ActionLayout | Path | None, ...], DemoDataset] = {}

    def get(
        self,
        path: DemoPath,
        actions: ActionLayout | None = None,
        loaded: Demonstrations | None = None,
    ) -> DemoDataset:
        key = actions, *(each.resolve() for each in as_paths(path))
        if key not in self._sets:
            label = ", ".join(map(str, as_paths(path)))
            self._sets[key] = DemoDataset(loaded or load(path, actions), label, self._device)
        return self._sets[key]

    def fitting(
        self, path: DemoPath, actions: ActionLayout | None, spec: BehaviorSpec
    ) -> DemoDataset:
        found = self.get(path, actions)
        remedy = "Record the demonstrations in this environment, or correct demo_path or --env."
        require_fit(found.demos.spec, found.label, spec, "the environment", remedy)
        return found


def build_trainer(
    settings: BehaviorSettings,
    spec: BehaviorSpec,
    library: DemoCache,
    device: torch.device,
    rng: np.random.Generator,
    start: Checkpoint | None = None,
    resume: bool = False,
) -> Trainer:
    kind = trainer_class(settings)
    mixture = getattr(settings.hyperparameters, "mixture", 1)
    if mixture > 1 and not spec.action_spec.continuous_size:
        logger.warning("`mixture` has no effect: discrete actions need none.")
        mixture = 1
    wanted = Architecture(settings.network_settings, kind.squash, kind.squash, mixture)
    if start is None:
        policy = Policy(spec, wanted)
    else:
        _require_match(start, spec, wanted, settings.trainer_type if resume else start.trainer_type)
        policy = start.policy() if resume else _adopt(start, wanted)
    context = TrainingContext(
        settings,
        policy.to(device),
        rng,
        demos=lambda path: library.fitting(path, settings.demo_actions, spec),
        policy_is_trained=start is not None,
    )
    trainer = kind(context)
    if start is not None and resume:
        start.restore(trainer)
    return trainer


def _require_match(
    start: Checkpoint, spec: BehaviorSpec, wanted: Architecture, trainer_type: str
) -> None:
    require_fit(start.spec, str(start.path), spec, "this run's agent", "Start a new run instead.")
    if start.trainer_type != trainer_type:
        raise DemotoolsError(
            f"{start.path} was trained by {start.trainer_type}, so {trainer_type} cannot resume "
            "it. Use another --run-id, with --initialize-from."
        )
    if start.architecture.mixture != wanted.mixture:
        raise DemotoolsError(
            f"{start.path} has `mixture: {start.architecture.mixture}`, but this run has "
            f"{wanted.mixture}. PPO and SAC take no mixture: for them, clone again without it."
        )
    saved = start.architecture.network
    has, wants = (_weight_shaping(network, start.spec) for network in (saved, wanted.network))
    if differing := [key for key in has if has[key] != wants[key]]:
        raise DemotoolsError(
            f"{start.path} has {', '.join(f'{key} {has[key]}' for key in differing)}, but the "
            f"config has {', '.join(str(wants[key]) for key in differing)}. Set network_settings "
            "to the checkpoint's."
        )
    if saved.normalize != wanted.network.normalize:
        logger.warning(
            "%s learned with `normalize: %s`, which its weights need, so that setting is kept.",
            start.path,
            str(saved.normalize).lower(),
        )


def _weight_shaping(network: NetworkSettings, spec: BehaviorSpec) -> dict[str, object]:
    keys = ["num_layers", "hidden_units", "memory_size"]
    if spec.sensors_of(SensorKind.IMAGE):
        keys.append("vis_encode_type")
    if any(sensor.is_goal for sensor in spec.observation_specs):
        keys.append("goal_conditioning_type")
    return {key: getattr(network, key) for key in keys}


def _adopt(start: Checkpoint, wanted: Architecture) -> Policy:
    """A policy for this trainer that plays the same deterministic actions as the saved one."""
    source = start.policy()
    policy = Policy(source.spec, replace(source.architecture, squash=wanted.squash))
    policy.load_state_dict(source.state_dict(), strict=False)  # Only SAC has log_std_weights.
    policy.set_action_noise(source.action_noise.clamp_min(_LEAST_EXPLORATION_NOISE))
    return policy
