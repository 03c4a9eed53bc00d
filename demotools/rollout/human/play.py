"""Recording a person."""

import math
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from demotools.envs.agent_env import ActionsByBehavior, StepsByBehavior
from demotools.envs.factory import EnvFactory
from demotools.envs.gym_env import GymAgentEnv
from demotools.episode import Mark
from demotools.errors import DemotoolsError, Stopped
from demotools.extras import needing_extra
from demotools.pictures import as_picture
from demotools.rollout.actors import idle_actor
from demotools.rollout.episode_runner import EpisodeRunner, RunningEnv
from demotools.rollout.episodes import EpisodeLog, EpisodeResults
from demotools.rollout.loop import ResetRequested
from demotools.rollout.recording.output import Output
from demotools.rollout.recording.recorder import Recorder
from demotools.rollout.screen import current_picture
from demotools.rollout.seat import Seat
from demotools.spec import Array, SensorKind

if TYPE_CHECKING:
    from demotools.rollout.human.console import Console

FIRST_WAIT, LATER_WAIT = 3, 1  # Seconds before an episode starts by itself.
_MARKS = {"mark_good": Mark.GOOD, "mark_bad": Mark.BAD}
_COMMANDS = ["pause", "discard", *_MARKS, "quit"]
# With no capture frame rate, Unity's game time follows the clock.
_REAL_TIME = {"time_scale": 1.0, "capture_frame_rate": 0, "target_frame_rate": 60}
_PLAYER_WINDOW = {"width": 1280, "height": 720}


def for_a_person(factory: EnvFactory) -> EnvFactory:
    """An environment that shows itself, and runs in real time. The user's flags come after."""
    return replace(factory, rendered=True).with_unity(**_REAL_TIME, **_PLAYER_WINDOW)


def require_one_player(factory: EnvFactory) -> None:
    if factory.copies > 1:
        raise DemotoolsError("A person plays one copy of an environment. Leave out --agents.")
    if factory.unity and not factory.unity.has_graphics(0):
        raise DemotoolsError("A person must see Unity's window. Leave out --no-graphics.")


def open_console(running: RunningEnv, bindings: Path | None, commands: list[str]) -> "Console":
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    with needing_extra("play", "Playing"):
        from demotools.rollout.human.console import Console
    env, name = running.env, running.header.behavior
    if not env.has_own_window:
        current_picture(env, running.loop.steps)  # It says so if there is nothing to show.
    frame_rate = math.inf if env.has_own_window else env.frame_rate  # Unity sets its own pace.
    commands = commands + ["next_agent"] * (not isinstance(env, GymAgentEnv))
    codec = env.action_codec(running.behavior)
    return Console(name, codec, frame_rate, bindings, commands, not env.has_own_window)


def picture_for(running: RunningEnv, seat: Seat, row: int) -> Array | None:
    """The environment's rendering, or else the agent's first camera, if it has one."""
    if (picture := running.env.render()) is not None:
        return picture
    cameras = running.header.spec.sensors_of(SensorKind.IMAGE)
    observations = running.loop.steps[seat.agent[0]].decisions.observations
    return as_picture(observations[min(cameras)][row]) if cameras else None


def record_person(
    runner: EpisodeRunner, episodes: float, seed: int, output: Output, bindings: Path | None
) -> EpisodeResults:
    """Until there are enough episodes, or the person quits. The behavior's other agents idle."""
    require_one_player(runner.factory)
    with (
        runner.open(seed) as running,
        closing(open_console(running, bindings, _COMMANDS)) as console,
        closing(Recorder(output.open(running.header), running.header.spec)) as recorder,
    ):
        name, policies = running.header.behavior, running.policies
        seat = Seat(name, running.loop.steps)
        log = EpisodeLog(name, episodes, recorder, running.env, follows=seat.holds)
        last_return, wait, marked = "-", FIRST_WAIT, {"marked": "-"}
        policies.assign(lambda: idle_actor(running.env.action_codec(running.behavior)))

        def ask_person(steps: StepsByBehavior) -> ActionsByBehavior:
            nonlocal wait
            actions = policies.act(steps)
            if (row := seat.row_in(steps)) is None or not recorder.is_recording(seat.agent):
                if seat.is_vacant:
                    log.abandon()
                    seat.move_on()
                return actions
            status = seat.describe() | {
                "episode": str(recorder.episodes + 1),
                "return": f"{log.current_return:.4g}",
                "last return": last_return,
                "recorded": f"{recorder.episodes} episodes, {recorder.steps:,} steps",
            }
            picture = picture_for(running, seat, row)
            while (command := console.present(picture, status | marked, wait)) in _MARKS:
                if number := recorder.mark(seat.agent, _MARKS[command]):
                    marked["marked"] = f"episode {number} {_MARKS[command].word}"
            wait = 0
            if command == "quit":
                raise Stopped
            if command == "next_agent":
                log.abandon()
                seat.move_on()
                return actions
            if command == "discard":
                wait = LATER_WAIT
                raise ResetRequested
            mask = steps[seat.agent[0]].decisions.action_masks[row]
            return seat.with_action(actions, row, console.take_action(mask))

        for episode in log.play(running.loop, ask_person, [policies]):
            last_return, wait = f"{episode.total:.4g}", LATER_WAIT
            yield episode
