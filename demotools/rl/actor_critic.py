"""The state that the RL trainers share: reward signals, BC, an anchor policy and counters."""

from demotools import plugins
from demotools.policy.layers import frozen_copy
from demotools.policy.policy import Policy
from demotools.rl.interfaces import AuxiliaryUpdate, OnlineTrainer, TrainingContext


class ActorCritic(OnlineTrainer):
    """It has no loop: each trainer writes its own `learn`."""

    saved = (*OnlineTrainer.saved, "updates", "is_pretrained")
    takes_residual_actor = uses_reward_signals = True

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.signals = context.reward_signals
        self.cloning: AuxiliaryUpdate | None = None
        if (settings := context.settings.behavioral_cloning) and not self.needs_trained_policy:
            cloning_type = plugins.load_plugin(plugins.AUXILIARY_UPDATES, "behavioral_cloning")
            self.cloning = cloning_type(settings, context)
        self.anchor_policy = frozen_copy(self.policy)  # Early updates are kept near it.
        self.updates, self.is_pretrained = 0, context.policy_is_trained

    @property
    def starting_policy(self) -> Policy:
        return self.anchor_policy

    @property
    def policy_version(self) -> int:
        return self.updates

    @property
    def offline_updates_left(self) -> int:
        return self.cloning.pretraining_left if self.cloning and not self.steps else 0

    def update_offline(self) -> None:
        assert self.cloning is not None
        self.context.metrics.add(self.cloning.pretrain())
        self.is_pretrained = True

    def continue_from(self, steps: int) -> None:
        super().continue_from(steps)
        self.begin_fine_tuning()

    def begin_fine_tuning(self) -> None:
        self.anchor_policy.load_state_dict(self.policy.state_dict())
