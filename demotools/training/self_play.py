"""One team learns at a time, while the others play snapshots of their own policies."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demotools.config.behavior import SelfPlaySettings
from demotools.envs.agent_env import Stat
from demotools.policy.snapshot import Snapshot
from demotools.rollout.rollout_worker import Rollout
from demotools.spec import split_team
from demotools.training.training import Training

logger = logging.getLogger(__name__)

SAVED_AS = "self_play"


@dataclass(eq=False)
class _Opponent:
    snapshot: Snapshot
    elo: float


class _League:
    """One behavior's snapshots, and the one that plays for it when it is not learning."""

    def __init__(self, training: Training, settings: SelfPlaySettings) -> None:
        self.training, self.settings = training, settings
        elo = training.extras.get("elo")  # From a run of ML-Agents.
        self.elo = settings.initial_elo if elo is None else elo
        self.window = [self._latest()]
        self.opponent = self.window[0]
        self.saved_at = self.began_turn_at = training.steps
        self.steps_as_opponent = 0

    def _latest(self) -> _Opponent:
        return _Opponent(
            Snapshot.of(self.training.policy, self.training.trainer.policy_version), self.elo
        )

    def save_and_swap(self, rng: np.random.Generator) -> None:
        if self.training.steps - self.saved_at >= self.settings.save_steps:
            self.window = [*self.window, self._latest()][-self.settings.window :]
            self.saved_at = self.training.steps
        if self.steps_as_opponent >= self.settings.swap_steps:
            self.swap(rng)

    def swap(self, rng: np.random.Generator) -> None:
        is_latest = rng.random() < self.settings.play_against_latest_model_ratio
        self.opponent = self._latest() if is_latest else self.window[rng.integers(len(self.window))]
        self.steps_as_opponent = 0

    def state(self) -> dict[str, Any]:
        return {
            "elo": self.elo,
            "window": [(opponent.snapshot.weights, opponent.elo) for opponent in self.window],
            "saved_at": self.saved_at,
            "began_turn_at": self.began_turn_at,
        }

    def restore(self, state: dict[str, Any], rng: np.random.Generator) -> None:
        blank = self.opponent.snapshot
        self.window = [
            _Opponent(replace(blank, weights=weights), elo) for weights, elo in state["window"]
        ]
        self.elo, self.saved_at = state["elo"], state["saved_at"]
        self.began_turn_at = state["began_turn_at"]
        self.swap(rng)


class SelfPlay:
    """Behaviors without `self_play:` are no concern of it: they learn in every team."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._leagues: dict[str, _League] = {}  # By behavior, with its team. Teams may share one.
        self._learning_team: int | None = None
        self._has_warned = False

    @property
    def is_on(self) -> bool:
        return bool(self._leagues)

    def add_behavior(self, behavior: str, training: Training) -> None:
        if not (settings := training.settings.self_play):
            return
        known = [league for league in self._leagues.values() if league.training is training]
        league = self._leagues[behavior] = known[0] if known else _League(training, settings)
        if not known and (saved := training.extras.get(SAVED_AS)):
            league.restore(saved, self._rng)
            self._learning_team = saved["learning_team"]
        if self._learning_team is None:
            self._learning_team = split_team(behavior)[1]

    def state_of(self, training: Training) -> dict[str, Any]:
        """For its checkpoint's extras."""
        for league in self._leagues.values():
            if league.training is training:
                return {SAVED_AS: league.state() | {"learning_team": self._learning_team}}
        return {}

    def opponent(self, behavior: str) -> Snapshot | None:
        """What plays in place of the behavior's own policy, if its team is not learning."""
        league = self._leagues.get(behavior)
        if league is None or split_team(behavior)[1] == self._learning_team:
            return None
        return league.opponent.snapshot

    def steps_until_due(self, behavior: str) -> int | None:
        """Until its next snapshot or the end of its turn."""
        if (league := self._leagues.get(behavior)) is None:
            return None
        settings, steps = league.settings, league.training.steps
        ends = league.saved_at + settings.save_steps, league.began_turn_at + settings.team_change
        return min((end - steps for end in ends if end > steps), default=None)

    def observe(self, rollout: Rollout) -> None:
        frozen = {name: league for name, league in self._leagues.items() if self.opponent(name)}
        for behavior, league in frozen.items():
            league.steps_as_opponent += rollout.steps[behavior]
        opponents = list({league.opponent: None for league in frozen.values()})
        for behavior, league in self._leagues.items():
            if behavior in frozen or not opponents:
                continue
            for episode in rollout.episodes.get(behavior, ()):
                # The last reward's sign tells a win, draw or loss, once the whole group is done.
                if not (episode.truncated or episode.left_mates):
                    _update_elo(
                        league, opponents, result=(1 + float(np.sign(episode.last_reward))) / 2
                    )
            league.training.metrics.add_stat(Stat("Self-play/ELO", league.elo, "latest"))

    def advance(self) -> bool:
        """Save and swap what is due. Returns whether another team now learns."""
        for league in dict.fromkeys(self._leagues.values()):
            league.save_and_swap(self._rng)
        learners = [league for name, league in self._leagues.items() if not self.opponent(name)]
        is_turn_over = all(league.training.is_finished for league in learners) or any(
            league.training.steps - league.began_turn_at >= league.settings.team_change
            for league in learners
        )
        self._warn_if_alone()
        teams = sorted(
            {split_team(n)[1] for n, each in self._leagues.items() if not each.training.is_finished}
            - {self._learning_team}
        )
        if not (is_turn_over and teams):
            return False
        self._learning_team = next((t for t in teams if t > (self._learning_team or 0)), teams[0])
        for league in dict.fromkeys(self._leagues.values()):
            league.began_turn_at = league.training.steps
            league.swap(self._rng)
        return True

    def _warn_if_alone(self) -> None:
        teams = {split_team(behavior)[1] for behavior in self._leagues}
        has_played = any(len(league.window) > 1 for league in self._leagues.values())
        if len(teams) == 1 and has_played and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "self_play has no opponent: its agents are all in one team. Give the other side "
                "another Team Id, and `self_play:` too if it is another behavior."
            )


def _update_elo(league: _League, opponents: list[_Opponent], result: float) -> None:
    lead = league.elo - sum(opponent.elo for opponent in opponents) / len(opponents)
    change = result - 1 / (1 + 10 ** (-lead / 400))
    league.elo += change
    for opponent in opponents:
        opponent.elo -= change
