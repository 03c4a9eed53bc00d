"""Gives a trained policy a residual actor, if its trainer cannot train it as it is."""

import logging

from demotools.config.behavior import BehaviorSettings
from demotools.config.networks import NetworkSettings, ResidualOptions
from demotools.policy.config import DEFAULT_HEAD, ResidualConfig
from demotools.policy.policy import Policy
from demotools.policy.residual import ResidualPolicy
from demotools.rl.interfaces import Trainer
from demotools.spec import BehaviorSpec

logger = logging.getLogger(__name__)

_MAX_ACTION_NOISE = 0.2  # A standard deviation, of actions in [-1, 1].


def needs_residual_actor(policy: Policy, settings: BehaviorSettings, kind: type[Trainer]) -> bool:
    if not kind.takes_residual_actor:
        return False
    if policy.config.residual or settings.policy.residual or kind.needs_trained_policy:
        return True
    # A Gaussian head is converted to the squash that the trainer needs.
    is_gaussian = policy.config.action_head.type == DEFAULT_HEAD.type
    return policy.config.changes_inputs or not (is_gaussian or kind.can_train(policy))


def for_fine_tuning(policy: Policy, settings: BehaviorSettings, kind: type[Trainer]) -> Policy:
    """One that plays the same deterministic actions."""
    if not needs_residual_actor(policy, settings, kind):
        return policy
    residual = policy.config.residual
    if residual is None:
        given = settings.policy.residual or ResidualOptions()
        options = {"noise": _usual_noise(policy)} | given.model_dump(exclude_unset=True)
        sizes = settings.network_settings.model_dump(include={"hidden_units", "num_layers"})
        residual = ResidualConfig.model_validate(options | sizes)
        logger.info(
            f"The policy keeps its own network, with the head `{policy.config.action_head.type}`. "
            "It is frozen, and RL trains a residual actor that corrects its actions."
        )
    # A choice cannot be held, since its mask may change.
    longest = kind.max_hold_steps(settings.hyperparameters)
    hold = 1 if policy.spec.action_spec.discrete_size else min(policy.head.n_action_steps, longest)
    residual = residual.model_copy(update={"hold_steps": hold})
    return ResidualPolicy.around(policy, residual, bool(settings.policy.sampled_export))


def _usual_noise(policy: Policy) -> float:
    """A key's unit is large. Noise of half of it would often press a key that is meant to rest."""
    noise, units = ResidualOptions().noise, policy.head.correction_unit().tolist()
    return min([noise, *(round(_MAX_ACTION_NOISE / unit, 2) for unit in units)])


def warn_of_unseen_sensors(old: BehaviorSpec, new: BehaviorSpec) -> None:
    """A residual actor reads vectors itself, but other sensors only through the frozen policy."""
    before, after = (
        sum(s.size for s in each.observation_specs) - each.vector_size for each in (old, new)
    )
    if after > before:
        logger.warning(
            "The policy is frozen, and RL trains a residual actor, which can learn from new vector "
            "values but not from a new image or buffer. For those, record again, and clone."
        )


def trained_network(policy: Policy) -> NetworkSettings:
    """The settings of the network that RL trains, whose sizes its critics take too."""
    network, residual = policy.config.network, policy.config.residual
    sizes = residual.model_dump(include={"hidden_units", "num_layers"}) if residual else {}
    return network.model_copy(update=sizes)
