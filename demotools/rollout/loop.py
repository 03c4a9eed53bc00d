"""The one loop that steps an environment, for training, recording, evaluation, play and DAgger."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count

from demotools.envs.agent_env import ActionsByBehavior, AgentEnv, Stat, StepsByBehavior
from demotools.errors import DemotoolsError, Stopped
from demotools.interrupts import stop_event

# Gives an action for each agent that asks for one.
Controller = Callable[[StepsByBehavior], ActionsByBehavior]

MAX_IDLE_STEPS = 30_000


def require_progress(idle_steps: int, names: Iterable[str] = ()) -> None:
    """Bounds every wait for agents. `idle_steps` are the environment's since one of them acted."""
    if idle_steps > MAX_IDLE_STEPS:
        whose = " or ".join(f"'{name}'" for name in names) or "any behavior"
        raise DemotoolsError(
            f"No agent of {whose} has asked for an action in {idle_steps:,} steps. Correct the "
            "environment, so that its agents come back after their episodes."
        )


class ResetRequested(Exception):
    """Raised by a controller, to abandon the episodes under way."""


class StepCallback:
    def on_action(self, steps: StepsByBehavior, actions: ActionsByBehavior) -> None:
        """The environment is about to take `actions`, which answer `steps`."""

    def on_step(self, steps: StepsByBehavior) -> None:
        """The environment took them."""

    def on_reset(self, steps: StepsByBehavior) -> None:
        """The controller abandoned the episodes, and `steps` begins new ones."""

    def on_stats(self, stats: list[Stat]) -> None:
        """The environment reported metrics of its own."""


class EnvironmentLoop:
    def __init__(self, env: AgentEnv) -> None:
        self.env = env
        self.steps: StepsByBehavior = {}  # The latest, which the next actions answer.

    def reset(self, seed: int | None = None) -> None:
        self.steps = self.env.reset(seed)

    def run(
        self,
        controller: Controller,
        until: Callable[[], object],
        callbacks: Sequence[StepCallback] = (),
    ) -> bool:
        """Step until `until()` is true. Returns False if Ctrl-C came first. It may be run again."""
        stop = stop_event()
        while not until():
            if stop.is_set():
                return False
            try:
                actions = controller(self.steps)
            except ResetRequested:
                self.reset()
                for callback in callbacks:
                    callback.on_reset(self.steps)
                continue
            for callback in callbacks:
                callback.on_action(self.steps, actions)
            self.steps = self.env.step(actions)
            stats = self.env.take_stats()
            for callback in callbacks:
                callback.on_step(self.steps)
                callback.on_stats(stats)
        return True

    def wait_for(
        self, controller: Controller, found: Callable[[], object], names: Sequence[str] = ()
    ) -> None:
        """Step until agents of these behaviors are `found`. Ctrl-C raises `Stopped`."""
        steps = count()

        def is_over() -> object:
            require_progress(next(steps), names)
            return found()

        if not self.run(controller, is_over):
            raise Stopped
