"""Builds a behavior's trainer: fresh, from an earlier policy, or resumed."""

import logging
from dataclasses import replace

import numpy as np
import torch

from demotools import plugins
from demotools.config.behavior import BehaviorSettings
from demotools.config.networks import Component, NetworkSettings
from demotools.errors import DemotoolsError
from demotools.fitting import require_fit
from demotools.policy.config import DEFAULT_HEAD, PolicyConfig
from demotools.policy.growth.transfer import grown
from demotools.policy.io import SavedPolicy
from demotools.policy.policy import Policy
from demotools.policy.residual import build_policy
from demotools.rl.interfaces import Trainer, TrainingContext
from demotools.spec import ActionBounds, BehaviorSpec, SensorKind, differing_bounds
from demotools.training.checkpoint import Checkpoint
from demotools.training.demo_cache import DemoCache
from demotools.training.fine_tuning import (
    critic_network,
    for_fine_tuning,
    needs_residual_actor,
    warn_of_unseen_sensors,
)

logger = logging.getLogger(__name__)


def trainer_class(settings: BehaviorSettings) -> type[Trainer]:
    return plugins.load_plugin(plugins.TRAINERS, settings.trainer_type)


def build_trainer(
    settings: BehaviorSettings,
    spec: BehaviorSpec,
    demos: DemoCache,
    rng: np.random.Generator,
    start: SavedPolicy | Checkpoint | None = None,
    action_bounds: ActionBounds | None = None,
) -> Trainer:
    """From a `SavedPolicy` it starts at step 0, and from a `Checkpoint` it resumes."""
    kind, is_trained = trainer_class(settings), True
    if isinstance(start, Checkpoint):
        _require_same_trainer(start.saved, settings)
        policy = _continued(start.saved, settings, spec, kind)
    elif start:
        source = start.policy
        start = replace(start, policy=grown(source, spec, str(start.path)))
        policy = _continued(start, settings, spec, kind)
        _set_initial_noise(policy, start, settings)
        if needs_residual_actor(policy, settings, kind):
            warn_of_unseen_sensors(source.spec, spec)
    elif clone := _pretrained_clone(settings, spec, demos, kind):
        policy = clone
    else:
        policy, is_trained = Policy(spec, _new_config(settings, spec, kind)), False
    if is_trained and kind.takes_residual_actor:
        policy = for_fine_tuning(policy, settings, kind)
    if not kind.can_train(policy):
        raise DemotoolsError(_why_not_trainable(policy, settings, kind))
    policy.action_bounds = action_bounds or policy.action_bounds
    context = TrainingContext(
        settings.model_copy(update={"network_settings": critic_network(policy)}),
        policy.to(demos.device),
        rng,
        demos=lambda path: demos.fitting(path, settings.demo_actions, spec),
        policy_is_trained=is_trained,
    )
    trainer = kind(context)
    for recorded in demos.loaded_for(settings):
        if difference := differing_bounds(recorded.demos.action_bounds, action_bounds):
            logger.warning("%s: %s", recorded.label, difference)
    if isinstance(start, Checkpoint):
        start.restore(trainer)
    return trainer


def _pretrained_clone(
    settings: BehaviorSettings, spec: BehaviorSpec, demos: DemoCache, kind: type[Trainer]
) -> Policy | None:
    if not (kind.takes_residual_actor and settings.behavioral_cloning):
        return None
    pretrained_clone = plugins.load_plugin(plugins.FUNCTIONS, "pretrained_clone")
    return pretrained_clone(settings, spec, demos, torch.initial_seed())


def _why_not_trainable(policy: Policy, settings: BehaviorSettings, kind: type[Trainer]) -> str:
    if policy.config.residual:
        return (
            f"{settings.trainer_type} cannot train a policy that has a residual actor. Start from "
            "the clone that it was made of, or use trainer_type residual, ppo or sac."
        )
    what = f"the action head '{policy.config.action_head.type}' with these `policy` settings"
    if not kind.takes_residual_actor:
        return f"{settings.trainer_type} cannot train {what}. Choose another policy or trainer."
    return (
        f"{settings.trainer_type} cannot train {'a policy' if kind.needs_trained_policy else what} "
        "from nothing. Add `behavioral_cloning`, or start from a clone with --initialize-from."
    )


def _chosen_head(settings: BehaviorSettings, spec: BehaviorSpec) -> Component | None:
    if (components := getattr(settings.hyperparameters, "mixture", 1)) == 1:
        return settings.policy.action_head
    if spec.action_spec.continuous_size:
        return Component(type="mixture").with_options(components=components)
    logger.warning("`mixture` has no effect: discrete actions need none.")
    return None


def _new_config(
    settings: BehaviorSettings, spec: BehaviorSpec, kind: type[Trainer]
) -> PolicyConfig:
    head = _chosen_head(settings, spec) or DEFAULT_HEAD
    if head.type == DEFAULT_HEAD.type:
        head = head.with_options(**{"squash": kind.squash} | head.options)
    given = settings.policy.model_dump(exclude_none=True, exclude={"residual"})
    return PolicyConfig.model_validate(
        given | {"network": settings.network_settings, "action_head": head}
    )


def _continued(
    saved: SavedPolicy, settings: BehaviorSettings, spec: BehaviorSpec, kind: type[Trainer]
) -> Policy:
    """A policy for this trainer that plays the same deterministic actions as the saved one."""
    source, head = saved.policy, saved.policy.config.action_head
    remedy = "Start a new run from it with --initialize-from, which allows for additions."
    require_fit(source.spec, str(saved.path), spec, "this run's agent", remedy)
    _require_same_component(saved, "encoder", settings.policy.encoder)
    _require_same_component(saved, "action_head", _chosen_head(settings, spec))
    # SAC needs tanh. Nothing needs clipping, so what SAC learned stays as it is, spread included.
    is_frozen = needs_residual_actor(source, settings, kind)
    if head.type == DEFAULT_HEAD.type and kind.squash == "tanh" and not is_frozen:
        learned = head.options["mean_squash"] or head.options["squash"]
        head = head.with_options(squash="tanh", mean_squash=learned)
    for key in ("history", "ignored_values"):
        if getattr(settings.policy, key) not in (None, has := getattr(source.config, key)):
            raise DemotoolsError(
                f"{saved.path} has `{key}: {has}`. Leave policy.{key} out, to keep that."
            )
    changes = {
        "network": source.config.network
        if is_frozen
        else _saved_network(saved, settings.network_settings),
        "action_head": head,
        "sampled_export": settings.policy.sampled_export is not False,
    }
    policy = build_policy(
        source.spec, source.config.model_copy(update=changes), source.action_bounds
    )
    policy.load_state_dict(policy.state_dict() | source.state_dict())
    policy.cloned_episodes = source.cloned_episodes
    return policy


def _set_initial_noise(policy: Policy, saved: SavedPolicy, settings: BehaviorSettings) -> None:
    """A clone of a steady demonstrator has almost no spread, and RL needs some to explore."""
    if (noise := saved.policy.head.action_noise) is not None:
        least = getattr(settings.hyperparameters, "min_initial_noise", 0)
        policy.head.set_action_noise(noise.clamp_min(least if saved.trainer_type == "bc" else 0))


def _require_same_trainer(saved: SavedPolicy, settings: BehaviorSettings) -> None:
    if saved.trainer_type != settings.trainer_type:
        raise DemotoolsError(
            f"{saved.path} was trained by {saved.trainer_type}, so {settings.trainer_type} cannot "
            "resume it. Use another --run-id, with --initialize-from."
        )


def _require_same_component(saved: SavedPolicy, key: str, wanted: Component | None) -> None:
    has = getattr(saved.policy.config, key).model_dump()
    if wanted and not wanted.model_dump().items() <= has.items():
        raise DemotoolsError(
            f"{saved.path} has the {key} {has}, but this run asks for {wanted.model_dump()}. "
            f"Leave the {key} out of the config, to keep the saved one."
        )


def _saved_network(saved: SavedPolicy, wanted: NetworkSettings) -> NetworkSettings:
    """The config's settings, except those that the saved weights depend on."""
    network, spec = saved.policy.config.network, saved.policy.spec
    keys = ["normalize", "num_layers", "hidden_units", "memory_size"]
    if spec.sensors_of(SensorKind.IMAGE):
        keys.append("vis_encode_type")
    if any(sensor.is_goal for sensor in spec.observation_specs):
        keys.append("goal_conditioning_type")
    kept = {key: has for key in keys if (has := getattr(network, key)) != getattr(wanted, key)}
    if kept:
        logger.warning(
            "The network comes from %s, which has %s in place of the config's.",
            saved.path,
            ", ".join(f"`{key}: {str(has).lower()}`" for key, has in kept.items()),
        )
    if kept.pop("memory_size", None) is not None:
        kept["memory"] = network.memory
    return wanted.model_copy(update=kept)
