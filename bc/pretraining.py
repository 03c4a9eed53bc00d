"""Cloning at the start of an RL run, by the same rules as `clone`."""

from typing import Any

import numpy as np

from bc.batches import has_labels
from bc.section import plan_section
from demotools.config.behavior import BehaviorSettings
from demotools.config.trainers import CloningSettings
from demotools.policy.policy import Policy
from demotools.spec import BehaviorSpec, SensorKind
from demotools.training.builder import build_trainer, trainer_class
from demotools.training.demo_cache import DemoCache
from demotools.training.pretraining import train_offline

_HEADS_FOR_PEOPLE = ("keys", "chunks")


def pretrained_clone(
    settings: BehaviorSettings, spec: BehaviorSpec, cache: DemoCache, seed: int
) -> Policy | None:
    """None where the trainer does better to pretrain its own network, and go on training all of it.

    That is so for a demonstrator whom a Gaussian can follow, and with cameras.
    """
    cloning, head = settings.behavioral_cloning, settings.policy.action_head
    if not (cloning and cloning.strength and cloning.pretrain_updates):
        return None
    demos = cache.fitting(cloning.demo_path, settings.demo_actions, spec)
    is_required = trainer_class(settings).needs_trained_policy or bool(settings.policy.residual)
    if head:
        is_required |= head.type in _HEADS_FOR_PEOPLE
    if not is_required and (head or spec.sensors_of(SensorKind.IMAGE) or not has_labels(demos)):
        return None

    # The sizes in `network_settings` are left to the residual actor and the critic.
    for_sensors = {"memory", "goal_conditioning_type", "vis_encode_type"}
    given: dict[str, Any] = {
        "hyperparameters": {},
        "policy": settings.policy.model_dump(exclude_none=True, exclude={"residual"}),
        "network_settings": settings.network_settings.model_dump(
            include=for_sensors, exclude_defaults=True
        ),
    }
    if cloning.pretrain_updates != CloningSettings.model_fields["pretrain_updates"].default:
        given["max_steps"] = cloning.pretrain_updates
    planned = plan_section(
        demos, cloning.demo_path, settings.demo_actions, given, seed, "The clone"
    )
    if not (is_required or planned.section["policy"].get("action_head")):
        return None
    planned.explain()
    own = BehaviorSettings.model_validate(planned.section)
    trainer = build_trainer(own, spec, cache, np.random.default_rng(seed))
    train_offline(trainer)
    return trainer.policy
