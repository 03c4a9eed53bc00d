"""The function under `demotools eval`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from demotools import plugins
from demotools.data.loading import Recordings
from demotools.envs.factory import EnvSource
from demotools.errors import DemotoolsError
from demotools.files import StrPath, require_free
from demotools.fitting import require_fit
from demotools.rollout.api import chosen_seed, env_factory, played_episodes, summary_of
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.episodes import PlayedEpisode
from demotools.rollout.policy_map import PolicySource, policy_files
from demotools.rollout.recording.output import DemoHeader
from demotools.rollout.significance import compare_returns
from demotools.rollout.video import recording_video

if TYPE_CHECKING:
    from demotools.rollout.arrivals import PlayedArrivals


def evaluate(
    model: PolicySource | Sequence[PolicySource],
    env: EnvSource,
    episodes: int = 10,
    *,
    seed: int | None = None,
    agents: int = 1,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    stochastic: bool = False,
    max_episode_steps: int | None = None,
    demos: Recordings | None = None,
    video: StrPath | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Measure a policy's returns in an environment, or compare several policies.

    Args:
        model: A run's folder, a policy file, an .onnx file, "expert", "random", or a function
            from an observation to an action, which may be named as "module:function". Or a list
            of these, which play the same seeds.
        env: A name as for `--env`, a function that makes an environment, or one environment.
        episodes: The number of episodes, for each model.
        seed: By default, a new one is drawn and returned.
        agents: Copies of the environment in one process.
        env_kwargs: Arguments for the environment.
        unity: Unity's flags, such as {"no_graphics": True}.
        behavior: The one to follow, if the environment has several.
        stochastic: Sample a trained policy's actions, in place of taking the likeliest.
        max_episode_steps: Cut longer episodes. By default the environment's limit, or 30,000.
        demos: Recordings. An episode then succeeds if it ends as their good takes do.
        video: A .gif or .mp4 to write, of the first copy of the environment.
        force: Replace an existing video.

    Returns:
        The "returns", their "standard_error", the mean, std, min and max of the returns and of the
        lengths, any "success_rate", and how many episodes "stalled", "timed_out" or were "cut".
        For a list, those of all "models", and the "comparisons" of each pair.
    """
    models: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
    if not models or (video is not None and len(models) > 1):
        raise DemotoolsError("Name at least one model, and for a video only one.")
    seed, factory = chosen_seed(seed), env_factory(env, agents, episodes, env_kwargs)
    factory = replace(factory.with_flags(unity), rendered=video is not None)
    goal = _goal_of(models, behavior, demos)
    results = []
    with ExitStack() as exits:
        film = None
        if video is not None:
            require_free([Path(video)], policy_files(models[0], behavior), force)
            film = exits.enter_context(recording_video(Path(video)))
        for each in models:
            runner = EpisodeRunner(factory, each, behavior, stochastic, max_episode_steps)
            judge = _Judge(goal, demos is not None)
            playing = runner.play(episodes, seed, judge.sink_for, callback_for=film, is_scored=True)
            played, source = judge.judged(played_episodes(playing, "Evaluating", episodes))
            results.append(summary_of(played, episodes, seed) | {"success_by": source})
            if results[-1]["interrupted"]:
                break
    return _compared(models, results, seed) if isinstance(model, list | tuple) else results[0]


class _Judge:
    """Says which episodes succeeded: the environment does, unless the user named good takes."""

    def __init__(self, goal: Any, is_named: bool) -> None:
        self._goal, self._is_named = goal, is_named
        self._arrivals: PlayedArrivals | None = None

    @contextmanager
    def sink_for(self, header: DemoHeader) -> Iterator["PlayedArrivals | None"]:
        if self._goal:
            spec, make = self._goal
            if self._is_named:
                remedy = "Correct --demos or --env."
                require_fit(spec, "--demos", header.spec, "the environment", remedy)
            self._arrivals = make() if spec.fits(header.spec) else None
        yield self._arrivals

    def judged(self, played: list[PlayedEpisode]) -> tuple[list[PlayedEpisode], str | None]:
        """With each one's success, and what defined it."""
        is_told = any(each.success is not None for each in played)
        if not self._arrivals or (is_told and not self._is_named):
            return played, "environment" if is_told else None
        pairs = zip(played, self._arrivals.log.finished, strict=False)
        return [each._replace(success=bool(end.arrival)) for each, end in pairs], "good takes"


def _goal_of(models: list[Any], behavior: str | None, demos: Recordings | None) -> Any:
    """What makes a judge of arrivals: from `demos`, or from a run that learned from good takes."""
    runs = [each for each in models if not callable(each) and Path(each).is_dir()]
    files = [file for each in runs for file in policy_files(each, behavior)]
    if demos is None and not files:
        return None
    return plugins.load_plugin(plugins.FUNCTIONS, "arrival_judge")(files, demos)


def _compared(models: list[Any], results: list[dict[str, Any]], seed: int) -> dict[str, Any]:
    names = [getattr(each, "__name__", str(each)) for each in models]
    named: list[dict[str, Any]] = [
        {"model": name} | result for name, result in zip(names, results, strict=False)
    ]
    pairs = list(combinations([each for each in named if each["episodes"]], 2))
    comparisons = []
    for pair in pairs:
        better, worse = sorted(pair, key=lambda each: -(each["mean_return"] or 0))
        returns = (np.array(each["returns"], float) for each in (better, worse))
        found = compare_returns(next(returns), next(returns), len(pairs))
        comparisons.append({"better": better["model"], "worse": worse["model"]} | found)
    is_cut_short = len(named) < len(models) or named[-1]["interrupted"]
    return {"models": named, "comparisons": comparisons, "seed": seed, "interrupted": is_cut_short}
