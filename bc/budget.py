"""`clone --minutes`: shares the time among the stages, and turns each share into updates."""

import math
import time
from dataclasses import dataclass, replace

from bc.choosing import ClonePlan
from bc.trials import trial_trainer
from demotools.rl.demonstrations import DemoDataset

_ENCODER_SHARE = 0.3
_CLONE_SHARE = 0.8  # Of the time that is left for it. Validation and the export need the rest.
_WARM_UP_UPDATES, _TIMED_UPDATES, _MIN_UPDATES = 11, 20, 10


@dataclass(frozen=True)
class TimeBudget:
    minutes: float | None  # None sets no limit.
    began: float  # On the clock of `time.monotonic`.

    @property
    def encoder_deadline(self) -> float:
        return self.began + _ENCODER_SHARE * 60 * (self.minutes or math.inf)

    @property
    def seconds_left(self) -> float:
        return self.began + 60 * (self.minutes or math.inf) - time.monotonic()

    def fitted(self, plan: ClonePlan, demos: DemoDataset, seed: int, share: float = 1) -> ClonePlan:
        """With as many updates as fit in `share` of the time that is left."""
        if self.minutes is None:
            return plan
        pace = seconds_per_update(plan, demos, seed)
        updates = max(int(share * _CLONE_SHARE * self.seconds_left / pace), _MIN_UPDATES)
        reason = f"The time that is left allows up to {updates:,} updates."
        return replace(with_updates(plan, updates), reasons=[*plan.reasons, reason])


def with_updates(plan: ClonePlan, updates: int) -> ClonePlan:
    return replace(plan, settings=plan.settings.model_copy(update={"max_steps": updates}))


def seconds_per_update(plan: ClonePlan, demos: DemoDataset, seed: int) -> float:
    endless = with_updates(plan, 10**6)
    with trial_trainer(endless, demos.demos.spec, demos.encoded(plan.cameras), seed) as trainer:
        for count in (_WARM_UP_UPDATES, _TIMED_UPDATES):
            began = time.perf_counter()
            for _ in range(count):
                trainer.update_offline()
    return (time.perf_counter() - began) / _TIMED_UPDATES
