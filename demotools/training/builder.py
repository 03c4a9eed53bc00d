"""Builds a behavior's policy and trainer: fresh, from an earlier policy, or resumed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from demotools import plugins
from demotools.config.behavior import BehaviorSettings
from demotools.config.networks import Component, NetworkSettings
from demotools.config.values import DemoPath
from demotools.errors import DemotoolsError
from demotools.fitting import require_fit, sensor_order
from demotools.policy.cameras import FrozenCameras
from demotools.policy.config import DEFAULT_HEAD, PolicyConfig
from demotools.policy.encoders.vision import ImageTooSmallError
from demotools.policy.growth.transfer import grown
from demotools.policy.io import SavedPolicy
from demotools.policy.policy import Policy
from demotools.policy.residual import build_policy
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import OnlineTrainer, Trainer, TrainingContext
from demotools.spec import BehaviorSpec
from demotools.training.behavior import (
    Behavior,
    describe_network,
    network_differences,
    with_network_of,
)
from demotools.training.checkpoint import Checkpoint
from demotools.training.demo_cache import DemoCache
from demotools.training.fine_tuning import (
    for_fine_tuning,
    needs_residual_actor,
    trained_network,
    warn_of_unseen_sensors,
)
from demotools.training.training import Playback

logger = logging.getLogger(__name__)


def trainer_class(settings: BehaviorSettings) -> type[Trainer]:
    return plugins.load_plugin(plugins.TRAINERS, settings.trainer_type)


def starting_context(
    behavior: Behavior, start: SavedPolicy | None, demos: DemoCache, rng: np.random.Generator
) -> TrainingContext:
    """With the policy that the behavior's trainer begins with: a new one, or one like `start`."""
    settings, (spec, bounds, runtime) = behavior.settings, behavior.info
    kind = trainer_class(settings)
    with _naming_the_section(behavior):
        if start is None:
            policy = new_policy(settings, spec, behavior.cameras)
        elif isinstance(behavior.resumed, Checkpoint):
            _require_same_trainer(start, settings)
            policy = _continued(start, settings, spec, kind)
            policy.evidence = start.policy.evidence
        else:
            fitted = replace(start, policy=grown(start.policy, spec, str(start.path)))
            policy = _continued(fitted, settings, spec, kind)
            _set_initial_noise(policy, fitted, settings)
            if needs_residual_actor(policy, settings, kind):
                warn_of_unseen_sensors(start.policy.spec, spec)
    if start and kind.takes_residual_actor:
        policy = for_fine_tuning(policy, settings, kind)
    if kind.needs_trained_policy and not (start or kind.takes_residual_actor):
        raise DemotoolsError(
            f"{settings.trainer_type} needs a trained policy. Name one with --initialize-from."
        )
    if not kind.can_train(policy):
        raise DemotoolsError(_why_not_trainable(policy, settings, kind))
    policy.action_bounds = bounds or policy.action_bounds
    policy.unity_runtime = runtime or (start.policy.unity_runtime if start else None)

    def fitting_demos(path: DemoPath) -> DemoDataset:
        return demos.fitting(path, settings.demo_actions, spec, bounds).encoded(policy.cameras)

    settings = settings.model_copy(update={"network_settings": trained_network(policy)})
    return TrainingContext(settings, policy.to(demos.device), rng, fitting_demos, bool(start))


def build_trainer(behavior: Behavior, context: TrainingContext) -> Trainer:
    """At step 0, or where the behavior's checkpoint left off."""
    with _naming_the_section(behavior):
        trainer = trainer_class(behavior.settings)(context)
    if isinstance(behavior.resumed, Checkpoint):
        behavior.resumed.restore(trainer)
    elif behavior.resumed:
        trainer.continue_from(behavior.resumed.steps)
    return trainer


def build_playback(behavior: Behavior, rng: np.random.Generator) -> Playback:
    start, spec = behavior.start, behavior.info.spec
    if start is None:
        raise DemotoolsError(f"'{behavior.name}' has no trained policy to play. Train it first.")
    remedy = "Use the one it was trained in."
    sensor_order(start.policy.spec, str(start.path), spec, "the environment", remedy)
    policy = grown(start.policy, spec, str(start.path))
    return Playback(TrainingContext(behavior.settings, policy, rng, DemoCache(policy.device).get))


@contextmanager
def _naming_the_section(behavior: Behavior) -> Iterator[None]:
    try:
        yield
    except ImageTooSmallError as error:
        raise DemotoolsError(f"behaviors.{behavior.name}.{error}") from None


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
    head = settings.policy.action_head
    if head and head.type == "mixture" and not spec.action_spec.continuous_size:
        logger.warning("`mixture` has no effect: discrete actions need none.")
        return None
    return head


def new_policy(
    settings: BehaviorSettings, spec: BehaviorSpec, cameras: FrozenCameras | None
) -> Policy:
    """Untrained, apart from `cameras`."""
    kind = trainer_class(settings)
    if settings.policy.frozen_cameras and issubclass(kind, OnlineTrainer):
        raise DemotoolsError(
            "policy.frozen_cameras are fitted to recordings. Add `behavioral_cloning`, or start "
            "from a clone with --initialize-from."
        )
    head = _chosen_head(settings, spec) or DEFAULT_HEAD
    if head.type == DEFAULT_HEAD.type:
        head = head.with_options(**{"squash": kind.squash} | head.options)
    given = settings.policy.model_dump(exclude_none=True, exclude={"residual"})
    chosen = {"network": settings.network_settings, "action_head": head}
    policy = Policy(spec, PolicyConfig.model_validate(given | chosen))
    if cameras:
        policy.cameras.load_state_dict(cameras.state_dict())
    return policy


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
        if is_frozen or source.config.residual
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
        floor = trainer_class(settings).min_initial_noise(settings.hyperparameters)
        policy.head.set_action_noise(noise.clamp_min(floor if saved.trainer_type == "bc" else 0))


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
    if differences := network_differences(saved.policy, wanted):
        logger.warning(
            f"The network comes from {saved.path}, which has {describe_network(differences)} in "
            "place of the config's."
        )
    return with_network_of(saved.policy, wanted)
