"""An environment with its actors, and with a recorder if one is wanted."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import numpy as np

from demotools.envs.agent_env import AgentEnv, Steps
from demotools.envs.factory import EnvFactory
from demotools.errors import DemotoolsError, Stopped
from demotools.interrupts import stop_event
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.policy_map import HUMAN, PolicyMap, PolicySource
from demotools.rollout.recording.output import DemoHeader
from demotools.rollout.recording.recorder import EpisodeWriter, Recorder
from demotools.spec import split_team

Outcomes = Generator[tuple[float, int], None, None]


@dataclass(frozen=True)
class Scene:
    """An environment that is open and reset, with the behavior to follow in it."""

    env: AgentEnv
    news: Mapping[str, Steps]
    lead: str  # With its team.
    cast: PolicyMap
    header: DemoHeader


@dataclass(frozen=True)
class EpisodeRunner:
    factory: EnvFactory
    policy: PolicySource
    behavior: str | None = None
    stochastic: bool = False

    @contextmanager
    def open(self, seed: int, worker: int = 0) -> Iterator[Scene]:
        with closing(self.factory.open(worker)) as env:
            news = env.reset(seed)
            while not env.behavior_specs:
                news = env.step({})
            name = self.behavior or _the_only_name(env)
            with closing(PolicyMap(self.policy, env, name, seed, self.stochastic)) as cast:
                lead, news = self._wait_for(name, env, news, cast)
                if self.policy != HUMAN:  # One that does not fit is refused before a file is made.
                    cast.actor_for(lead)
                are_png = [rows.dtype == np.uint8 for rows in news[lead].decisions.observations]
                source = env.provenance(lead) | {"env_kwargs": self.factory.kwargs, "seed": seed}
                header = DemoHeader(name, env.behavior_specs[lead], are_png, source)
                yield Scene(env, news, lead, cast, header)

    def play(
        self,
        episodes: int,
        seed: int,
        open_writer: Callable[[DemoHeader], EpisodeWriter] | None = None,
        worker: int = 0,
        watch: Callable[[AgentEnv, Mapping[str, Steps]], None] | None = None,
    ) -> Outcomes:
        """Yield each episode's return and length. Closing the iterator closes everything."""
        with self.open(seed, worker) as scene, ExitStack() as exits:
            env, news, header, recorder = scene.env, scene.news, scene.header, None
            if open_writer:
                recorder = exits.enter_context(closing(Recorder(open_writer(header), header.spec)))
            log = EpisodeLog(header.behavior, episodes, recorder)
            while True:
                yield from log.observe(news)
                if log.is_complete or stop_event().is_set():
                    return
                if watch:
                    watch(env, news)
                for behavior, own in (actions := scene.cast.act(news)).items():
                    log.note(behavior, news[behavior].decisions, own)
                news = env.step(actions)
                env.take_stats()

    def _wait_for(
        self, name: str, env: AgentEnv, news: Mapping[str, Steps], cast: PolicyMap
    ) -> tuple[str, Mapping[str, Steps]]:
        """In Unity, a behavior may appear only after others have played for a while."""
        unity = self.factory.unity
        deadline = time.monotonic() + (unity.timeout_wait if unity else 0)
        while not (
            teams := [each for each in news if split_team(each)[0] == name and news[each].decisions]
        ):
            if stop_event().is_set():
                raise Stopped
            if name not in _names(env) and time.monotonic() >= deadline:
                raise DemotoolsError(
                    f"The environment has no behavior '{name}'. Give --behavior one of "
                    f"{', '.join(_names(env))}."
                )
            news = env.step(cast.act(news))
        return teams[0], news


def _names(env: AgentEnv) -> list[str]:
    return list(dict.fromkeys(split_team(behavior)[0] for behavior in env.behavior_specs))


def _the_only_name(env: AgentEnv) -> str:
    if len(names := _names(env)) > 1:
        raise DemotoolsError(
            f"The environment has the behaviors {', '.join(names)}. Choose one with --behavior."
        )
    return names[0]
