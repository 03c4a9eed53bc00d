"""The progress reward, which pays for nearing the way that good takes end.

GAIL pays for looking like the demonstrator, so at best it gives the demonstrator back. This pays
more the sooner the goal is reached. A good ending is paid for ever after, and at more than any
step earns, so neither circling nor stalling before the goal beats it. Any other ending earns 0.
"""

from torch import Tensor

from demotools.config.rewards import ProgressSettings
from demotools.errors import DemotoolsError
from demotools.policy.cameras import cameras_of
from demotools.rl.batch import Batch
from demotools.rl.interfaces import GoalSignal, TrainingContext
from gail.progress_model import ProgressModel

_STEP_SHARE = 0.9  # What a step at the goal earns, beside a step after a good ending.


class ProgressReward(GoalSignal):
    settings_type = ProgressSettings

    def __init__(self, settings: ProgressSettings, context: TrainingContext) -> None:
        super().__init__(settings, context)
        spec, self.demos = (
            context.policy.encoded_spec,
            context.demos(settings.demo_path).as_stored(),
        )
        if cameras_of(spec):
            raise DemotoolsError(
                "The progress reward sees a camera through a clone's frozen encoder. Start from a "
                "run of `demotools clone` with --initialize-from, or use `train --demos`."
            )
        self.demos.require_sure_goals()
        self._steps_after_ending = settings.gamma / (1 - settings.gamma)
        self.model = ProgressModel(sum(sensor.size for sensor in spec.observation_specs))
        self.model.to(context.policy.device).fit(self.demos, self.demos.goals)

    def rewards(self, batch: Batch) -> Tensor:
        # Of the state that was acted on: many recordings lack the one after their last action.
        states, ended = self.model.states(batch.observations), batch.terminated
        rewards = _STEP_SHARE * self.model.step_worth(states)
        if ended.any():
            worth = self.model.ending_worth(states[ended], self.model.progress(states[ended]))
            rewards[ended] += self._steps_after_ending * worth
        return rewards

    @property
    def judge(self) -> ProgressModel:
        return self.model
