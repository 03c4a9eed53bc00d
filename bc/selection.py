"""`clone --env`: picks among a clone's checkpoints by playing each on the same episodes."""

from contextlib import suppress

from bc.arena import Arena, beats
from bc.tournament import Table
from demotools.errors import Stopped
from demotools.policy.policy import Policy
from demotools.policy.snapshot import Snapshot
from demotools.training.training import Report, Training, TrainingCallback

_SHARES_OF_TRAINING = (0.4, 0.7, 1.0)


class CheckpointSelector(TrainingCallback):
    def __init__(self, arena: Arena, seed: int, candidates: Table | None) -> None:
        """`candidates` is how the clone's settings were chosen, for the report."""
        self._arena, self._seed = arena, seed
        self._snapshots: list[Snapshot] = []
        self._report: Report = {"candidates": candidates} if candidates else {}

    def on_steps(self, training: Training, before: int) -> None:
        due = [round(share * training.settings.max_steps) for share in _SHARES_OF_TRAINING]
        if training.steps in due or training.is_finished:
            self._snapshots.append(Snapshot.of(training.policy, training.steps))
        if training.is_finished:
            with suppress(Stopped):
                self._report["selection"] = self._load_best(training.policy)

    def on_end(self, training: Training) -> Report:
        return self._report

    def _load_best(self, policy: Policy) -> Report:
        """The last checkpoint stays, unless an earlier one beats it twice."""
        arena, snapshots = self._arena, self._snapshots
        returns = arena.play(snapshots, self._seed)
        best = int(returns.mean(axis=1).argmax())
        is_better = beats(returns[best], returns[-1])
        if not (
            is_better
            and beats(*arena.play([snapshots[best], snapshots[-1]], self._seed + arena.episodes))
        ):
            best = len(snapshots) - 1
        noise = policy.head.action_noise  # Only the last checkpoint has been given its noise.
        policy.load_state_dict(snapshots[best].weights)
        if noise is not None:
            policy.head.set_action_noise(noise)
        scored = [
            {"updates": snapshot.version, "mean_return": float(each.mean())}
            for snapshot, each in zip(snapshots, returns, strict=True)
        ]
        return scored[best] | {"episodes": arena.episodes, "checkpoints": scored}
