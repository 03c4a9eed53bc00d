"""Recording a person."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from demotools.envs.agent_env import ActionsByBehavior, StepsByBehavior
from demotools.envs.factory import EnvFactory
from demotools.envs.gym_env import GymAgentEnv
from demotools.episode import Mark
from demotools.errors import DemotoolsError, Stopped
from demotools.extras import needing_extra
from demotools.rollout.episode_runner import EpisodeRunner, RunningEnv
from demotools.rollout.episodes import EpisodeLog, EpisodeResults
from demotools.rollout.loop import ResetRequested
from demotools.rollout.recording.output import Output
from demotools.rollout.recording.recorder import Recorder
from demotools.rollout.screen import current_picture

if TYPE_CHECKING:
    from demotools.rollout.human.console import Console

FIRST_WAIT, LATER_WAIT = 3, 1  # Seconds before an episode starts by itself.
_MARKS = {"mark_good": Mark.GOOD, "mark_bad": Mark.BAD}
_COMMANDS = ["pause", "discard", *_MARKS, "quit"]


def require_one_player(factory: EnvFactory) -> None:
    if factory.unity or factory.copies > 1:
        raise DemotoolsError(
            "A person plays one copy of a Gymnasium environment. In Unity, use its own "
            "Demonstration Recorder."
        )


def open_console(running: RunningEnv, bindings: Path | None, commands: list[str]) -> "Console":
    if not isinstance(running.env, GymAgentEnv):
        raise DemotoolsError("A person plays one agent, so this needs a Gymnasium environment.")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    with needing_extra("play", "Playing"):
        from demotools.rollout.human.console import Console
    current_picture(running.env, running.loop.steps)  # It says so if there is nothing to show.
    codec = running.env.action_codec(running.behavior)
    return Console(running.header.behavior, codec, running.env.frame_rate, bindings, commands)


def record_person(
    runner: EpisodeRunner, episodes: float, seed: int, output: Output, bindings: Path | None
) -> EpisodeResults:
    """Until there are enough episodes, or the person quits."""
    require_one_player(runner.factory)
    with (
        runner.open(seed) as running,
        closing(open_console(running, bindings, _COMMANDS)) as console,
        closing(Recorder(output.open(running.header), running.header.spec)) as recorder,
    ):
        log = EpisodeLog(running.header.behavior, episodes, recorder, running.env)
        last_return, wait, marked = "-", FIRST_WAIT, {"marked": "-"}

        def ask_person(steps: StepsByBehavior) -> ActionsByBehavior:
            nonlocal wait
            status = {
                "episode": str(recorder.episodes + 1),
                "return": f"{log.current_return:.4g}",
                "last return": last_return,
                "recorded": f"{recorder.episodes} episodes, {recorder.steps:,} steps",
            }
            picture = current_picture(running.env, steps)
            assert picture is not None
            agent = running.behavior, int(steps[running.behavior].decisions.agent_ids[0])
            while (command := console.present(picture, status | marked, wait)) in _MARKS:
                if number := recorder.mark(agent, _MARKS[command]):
                    marked["marked"] = f"episode {number} {_MARKS[command].word}"
            wait = 0
            if command == "quit":
                raise Stopped
            if command == "discard":
                wait = LATER_WAIT
                raise ResetRequested
            mask = steps[running.behavior].decisions.action_masks[0]
            return {running.behavior: console.take_action(mask)}

        for total, length in log.play(running.loop, ask_person):
            last_return, wait = f"{total:.4g}", LATER_WAIT
            yield total, length
