"""Recording a person."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from demotools.envs.factory import EnvFactory
from demotools.envs.gym_env import GymAgentEnv
from demotools.errors import DemotoolsError
from demotools.rollout.episode_runner import EpisodeRunner, Outcomes, Scene
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.recording.output import Output
from demotools.rollout.recording.recorder import Recorder
from demotools.rollout.screen import current_picture

if TYPE_CHECKING:
    from demotools.rollout.human.console import Console

FIRST_WAIT, LATER_WAIT = 3, 1  # Seconds before an episode starts by itself.


def require_one_player(factory: EnvFactory) -> None:
    if factory.unity or factory.copies > 1:
        raise DemotoolsError(
            "A person plays one copy of a Gymnasium environment. In Unity, use its own "
            "Demonstration Recorder."
        )


def open_console(scene: Scene, bindings: Path | None, commands: list[str]) -> "Console":
    if not isinstance(scene.env, GymAgentEnv):
        raise DemotoolsError("A person plays one agent, so this needs a Gymnasium environment.")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        from demotools.rollout.human.console import Console
    except ImportError as error:
        raise DemotoolsError(
            f"Playing needs pygame-ce ({error}). In the demotools folder, run "
            '`pip install ".[play]"`.'
        ) from None
    current_picture(scene.env, scene.news)  # It says so if there is nothing to show.
    codec = scene.env.action_codec(scene.lead)
    return Console(scene.header.behavior, codec, scene.env.frame_rate, bindings, commands)


def record_by_hand(
    stage: EpisodeRunner, episodes: float, seed: int, output: Output, bindings: Path | None
) -> Outcomes:
    """Yield each kept episode's return and length, until there are enough or the person quits."""
    require_one_player(stage.factory)
    with (
        stage.open(seed) as scene,
        closing(open_console(scene, bindings, ["pause", "discard", "quit"])) as console,
        closing(Recorder(output.open(scene.header), scene.header.spec)) as recorder,
    ):
        env, news, lead, wait = scene.env, scene.news, scene.lead, FIRST_WAIT
        log, last = EpisodeLog(scene.header.behavior, episodes, recorder), "-"
        while True:
            for total, length in log.observe(news):
                last, wait = f"{total:.4g}", LATER_WAIT
                yield total, length
            if log.is_complete:
                return
            status = {
                "episode": str(recorder.episodes + 1),
                "return": f"{log.current_return:.4g}",
                "last return": last,
                "recorded": f"{recorder.episodes} episodes, {recorder.steps:,} steps",
            }
            picture = current_picture(env, news)
            assert picture is not None
            command, wait = console.present(picture, status, wait), 0
            if command == "quit":
                return
            if command == "discard":
                log.discard()
                news, wait = env.reset(), LATER_WAIT
            else:
                action = console.take_action(news[lead].decisions.action_masks[0])
                log.note(lead, news[lead].decisions, action)
                news = env.step({lead: action})
