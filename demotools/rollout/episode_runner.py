"""Plays episodes of one behavior with a named policy, and records them if that is wanted."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass

import numpy as np

from demotools.envs.agent_env import AgentEnv
from demotools.envs.factory import EnvFactory
from demotools.envs.gym_env import GymAgentEnv
from demotools.errors import DemotoolsError
from demotools.rollout.episodes import DEFAULT_MAX_EPISODE_STEPS, EpisodeLog, EpisodeResults
from demotools.rollout.loop import EnvironmentLoop, StepCallback
from demotools.rollout.policy_map import HUMAN, PolicyMap, PolicySource
from demotools.rollout.recording.output import DemoHeader
from demotools.rollout.recording.recorder import EpisodeWriter, Recorder, StepSink
from demotools.spec import split_team

logger = logging.getLogger(__name__)

SinkFor = Callable[[DemoHeader], AbstractContextManager[StepSink | None]]


def recording_to(open_writer: Callable[[DemoHeader], EpisodeWriter]) -> SinkFor:
    return lambda header: closing(Recorder(open_writer(header), header.spec))


@dataclass(frozen=True)
class RunningEnv:
    """An environment in which an agent of the chosen behavior waits for its first action."""

    loop: EnvironmentLoop
    behavior: str  # With its team.
    policies: PolicyMap
    header: DemoHeader

    @property
    def env(self) -> AgentEnv:
        return self.loop.env


@dataclass(frozen=True)
class EpisodeRunner:
    factory: EnvFactory
    policy: PolicySource
    behavior: str | None = None
    stochastic: bool = False
    max_episode_steps: int | None = None  # None: the environment's own limit, or else a default.

    @contextmanager
    def open(self, seed: int, worker: int = 0, planned: int = 0) -> Iterator[RunningEnv]:
        """With `planned`, so many episodes are played, and each has a seed of its own."""
        with closing(self.factory.open(worker)) as env:
            if planned:
                env.plan_episodes(seed, planned)
            loop = EnvironmentLoop(env)
            loop.reset(seed)
            loop.wait_for(lambda _: {}, lambda: env.behavior_specs)
            name = self.behavior or _the_only_name(env)
            with closing(PolicyMap(self.policy, env, name, seed, self.stochastic)) as policies:
                behavior = self._wait_for(name, loop, policies)
                if self.policy != HUMAN:  # One that does not fit is refused before a file is made.
                    policies.actor_for(behavior)
                observations = loop.steps[behavior].decisions.observations
                are_png = [rows.dtype == np.uint8 for rows in observations]
                source = {"env_kwargs": self.factory.kwargs, "seed": seed} | env.provenance(
                    behavior
                )
                header = DemoHeader(name, env.behavior_specs[behavior], are_png, source)
                yield RunningEnv(loop, behavior, policies, header)

    def play(
        self,
        episodes: int,
        seed: int,
        sink_for: SinkFor,
        worker: int = 0,
        callback_for: Callable[[AgentEnv], StepCallback] | None = None,
        is_scored: bool = False,
    ) -> EpisodeResults:
        """Closing the iterator closes everything.

        Episodes that are scored have seeds of their own. A recording can be replayed from one seed.
        """
        with (
            self.open(seed, worker, episodes * is_scored) as running,
            sink_for(header := running.header) as recorder,
        ):
            callbacks = [callback_for(running.env)] if callback_for else []
            limit = self.max_episode_steps or max(
                DEFAULT_MAX_EPISODE_STEPS, _time_limit(running.env)
            )
            log = EpisodeLog(header.behavior, episodes, recorder, running.env, limit)
            yield from log.play(running.loop, running.policies.act, [*callbacks, running.policies])
            if log.cut_episodes and not self.max_episode_steps:
                logger.warning(
                    f"{log.cut_episodes:,} episodes were cut after {limit:,} steps. "
                    "--max-episode-steps sets another limit."
                )

    def _wait_for(self, name: str, loop: EnvironmentLoop, policies: PolicyMap) -> str:
        """In Unity, a behavior may appear only after others have played for a while."""
        unity = self.factory.unity
        deadline = time.monotonic() + (unity.timeout_wait if unity else 0)

        def deciding_teams() -> list[str]:
            if name not in _names(loop.env) and time.monotonic() >= deadline:
                raise DemotoolsError(
                    f"The environment has no behavior '{name}'. Give --behavior one of "
                    f"{', '.join(_names(loop.env))}."
                )
            deciding = (behavior for behavior, steps in loop.steps.items() if steps.decisions)
            return [behavior for behavior in deciding if split_team(behavior)[0] == name]

        loop.wait_for(policies.act, deciding_teams, [name])
        return deciding_teams()[0]


def _time_limit(env: AgentEnv) -> int:
    spec = env.envs[0].spec if isinstance(env, GymAgentEnv) else None
    return (spec and spec.max_episode_steps) or 0


def _names(env: AgentEnv) -> list[str]:
    return list(dict.fromkeys(split_team(behavior)[0] for behavior in env.behavior_specs))


def _the_only_name(env: AgentEnv) -> str:
    if len(names := _names(env)) > 1:
        raise DemotoolsError(
            f"The environment has the behaviors {', '.join(names)}. Choose one with --behavior."
        )
    return names[0]
