"""The GAIL reward, which pays for imitating and not for staying alive.

A step earns the discriminator's logit, less the mean logit of the policy's recent steps. So an
average step is worth 0, however far the policy is from the demonstrations.

An episode that terminates rests in an absorbing state. A discriminator's best logit for
that one state is the log ratio of how often each side enters it, so it is counted, not learned.
Ending pays while the demonstrator ends more often than the policy, and costs while it ends less.
"""

import torch
from torch import Tensor

from demotools.config.behavior import GailSettings
from demotools.episode import Ending
from demotools.errors import DemotoolsError
from demotools.policy.normalizer import Inputs
from demotools.rl.batch import Batch
from demotools.rl.demonstrations import NO_LABEL
from demotools.rl.interfaces import RewardSignal, TrainingContext
from demotools.rl.metrics import Metrics
from demotools.rl.optimizer import Adam
from demotools.rl.rewards.networks import reward_body
from gail.discriminator import Discriminator

_SHORT_EPISODE = 20  # Steps.
_ENDING_RATE_FLOOR = 1e-3  # Keeps the ratio finite for a side that never ends.
_ENDING_RATE_WINDOW = 12_000  # Steps, for this running mean and the next.
_LOGIT_WINDOW = 2500

# A stronger penalty flattens the logit until the pay for an ending drowns it. It costs more time
# than the rest of an update, so it is applied now and then, and so much harder.
_PENALTY_WEIGHT, _PENALTY_INTERVAL = 0.1, 4


def _rest_steps(gamma: float, ending_rate: float) -> float:
    """For how many steps an ending is paid: the discounted horizon, or an episode if shorter.

    Any positive number leads to the same rate of endings. Too large a one drowns the steps before
    the ending, and the policy then rushes to whichever end is nearest; so short tasks get less.
    """
    episode = 1 / (ending_rate + _ENDING_RATE_FLOOR)
    horizon = 1 / max(1 - gamma, 1 / episode)
    return max(horizon * episode / (episode + _SHORT_EPISODE), 1)


class GailReward(RewardSignal):
    settings_type = GailSettings

    updates: Tensor
    policy_logit: Tensor
    policy_ending_rate: Tensor

    def __init__(self, settings: GailSettings, context: TrainingContext) -> None:
        super().__init__(settings, context)
        self._settings, self._context = settings, context
        self._demos = context.demos(settings.demo_path)
        self._steps = self._demos.steps
        spec = context.policy.spec
        self.inputs = Inputs(spec, settings.network_settings.normalize)
        action_width = 0
        if settings.use_actions:
            action_width = spec.action_spec.continuous_size + spec.action_spec.mask_size
            self._steps = self._steps[(self._demos.discrete[self._steps] != NO_LABEL).all(axis=1)]
            if not len(self._steps):
                raise DemotoolsError(
                    f"{self._demos.label} has no step whose discrete actions are all valid, so "
                    "GAIL cannot compare actions. Set `use_actions: false`."
                )
        body = reward_body(settings, context, extra_inputs=action_width)
        self.discriminator = Discriminator(body, settings.use_vail)
        self.register_buffer("updates", torch.zeros((), dtype=torch.int64))
        for name in ("policy_logit", "policy_ending_rate"):
            self.register_buffer(name, torch.zeros(()))
        self.to(context.policy.device)
        self.optimizer = Adam(self.discriminator.parameters())

        for batch in self._demos.batches(self._steps) if self.inputs.normalize else ():
            self.inputs.observe(batch.observations)
        recorded = self._demos.demos
        self._expert_ending_rate = recorded.endings.count(Ending.TERMINATED) / recorded.steps
        self._rest_steps = _rest_steps(settings.gamma, self._expert_ending_rate)

    def features(self, batch: Batch) -> list[Tensor]:
        """What the discriminator sees. Actions are in environment scale on both sides."""
        vector, *others = self.inputs(batch.observations)
        if self._settings.use_actions:
            choices = self._context.policy.branches.one_hot(batch.discrete)
            vector = torch.cat([vector, batch.continuous, choices], dim=1)
        return [vector, *others]

    def rewards(self, batch: Batch) -> Tensor:
        if not self.updates:
            return torch.zeros_like(batch.rewards)
        expert_rate = self._expert_ending_rate + _ENDING_RATE_FLOOR
        absorbing = (expert_rate / (self.policy_ending_rate + _ENDING_RATE_FLOOR)).log()
        living = self.discriminator(self.features(batch)) - self.policy_logit
        return living + batch.terminated * (self._rest_steps * absorbing)

    def update(self, batch: Batch) -> Metrics:
        chosen = self._context.rng.integers(len(self._steps), size=len(batch))
        expert = self._demos.batch(self._steps[chosen])
        updates = int(self.updates)
        weight = _PENALTY_WEIGHT * _PENALTY_INTERVAL * (updates % _PENALTY_INTERVAL == 0)
        loss, policy_logits, figures = self.discriminator.loss(
            self.features(expert), self.features(batch), weight
        )
        self.optimizer.minimize(loss, self._settings.learning_rate)

        self.updates += 1
        for mean, values, window in [
            (self.policy_logit, policy_logits, _LOGIT_WINDOW),
            (self.policy_ending_rate, batch.terminated.float(), _ENDING_RATE_WINDOW),
        ]:
            mean.lerp_(values.mean(), min(max(1 / (updates + 1), len(batch) / window), 1))
        return figures
