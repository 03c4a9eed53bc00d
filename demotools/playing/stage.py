"""An environment with its actors, and with a recorder if one is wanted."""

import time
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass

from demotools.envs.agent_env import AgentEnv, Steps
from demotools.envs.recipe import EnvRecipe
from demotools.errors import DemotoolsError, Stopped
from demotools.format.generated.demo_pb2 import BrainParametersProto
from demotools.format.specs import brain_parameters
from demotools.interrupts import stop_event
from demotools.playing.cast import Cast, PolicySource
from demotools.recording.episodes import EpisodePlayer
from demotools.recording.recorder import EpisodeWriter, Recorder
from demotools.spec import split_team

Outcomes = Generator[tuple[float, int], None, None]


@dataclass(frozen=True)
class Stage:
    recipe: EnvRecipe
    policy: PolicySource
    behavior: str | None
    stochastic: bool

    def play(
        self,
        episodes: int,
        seed: int,
        open_writer: Callable[[BrainParametersProto], EpisodeWriter] | None = None,
        worker: int = 0,
    ) -> Outcomes:
        """Yield each episode's return and length. Closing the iterator closes everything."""
        with ExitStack() as exits:
            env = exits.enter_context(closing(self.recipe.open(worker)))
            news = env.reset(seed)
            while not env.behavior_specs:
                news = env.step({})
            name = self.behavior or _the_only_name(env)
            cast = exits.enter_context(closing(Cast(self.policy, env, name, seed, self.stochastic)))
            lead, news = self._wait_for(name, env, news, cast)
            cast.actor_for(lead)  # A policy that does not fit is refused before a file is made.
            recorder = None
            if open_writer:
                spec = env.behavior_specs[lead]
                source = env.provenance(lead) | {"env_kwargs": self.recipe.kwargs, "seed": seed}
                writer = open_writer(brain_parameters(name, spec.action_spec, source))
                recorder = exits.enter_context(closing(Recorder(writer, spec)))
            yield from EpisodePlayer(name, episodes, recorder).play(env, news, cast.actor_for)

    def _wait_for(
        self, name: str, env: AgentEnv, news: Mapping[str, Steps], cast: Cast
    ) -> tuple[str, Mapping[str, Steps]]:
        """In Unity, a behavior may appear only after others have played for a while."""
        unity = self.recipe.unity
        deadline = time.monotonic() + (unity.timeout_wait if unity else 0)
        while not (teams := [each for each in env.behavior_specs if split_team(each)[0] == name]):
            if stop_event().is_set():
                raise Stopped
            if time.monotonic() >= deadline:
                raise DemotoolsError(
                    f"The environment has no behavior '{name}'. Give --behavior one of "
                    f"{', '.join(_names(env))}."
                )
            asking = {each: steps.decisions for each, steps in news.items() if steps.decisions}
            news = env.step({each: cast.actor_for(each).act(own) for each, own in asking.items()})
        return teams[0], news


def _names(env: AgentEnv) -> list[str]:
    return list(dict.fromkeys(split_team(behavior)[0] for behavior in env.behavior_specs))


def _the_only_name(env: AgentEnv) -> str:
    if len(names := _names(env)) > 1:
        raise DemotoolsError(
            f"The environment has the behaviors {', '.join(names)}. Choose one with --behavior."
        )
    return names[0]
