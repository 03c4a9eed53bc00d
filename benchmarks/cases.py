"""What the learning benchmark runs: tasks with their demonstrations, and cases on them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import demonstrators
import gymnasium as gym
import yaml

import demotools

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
SPEED_CONFIGS = Path(__file__).resolve().with_name("configs")
DATA = Path("results/data")  # Where fetch_data.py writes by default.
DEMO = "expert.demo"  # The name that the configs use.
EVALUATION: dict[str, Any] = {"episodes": 50, "seed": 10_000, "agents": 10}  # An unseen seed.


def only_behavior(config: Path) -> dict[str, Any]:
    (settings,) = yaml.safe_load(config.read_text())["behaviors"].values()
    return settings


@dataclass(frozen=True)
class Task:
    env: str
    episodes: int = 4
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    flaw: str | None = None  # Of the demonstrator: "falls" or "noisy".
    script: demonstrators.Script | None = None  # In place of the task's usual one.

    @property
    def name(self) -> str:
        variant = self.script.__name__ if self.script else self.flaw
        return self.env.rpartition("-")[0] + (f", {variant}" if variant else "")

    def expert(self, data: Path) -> Any:
        if self.env.endswith("-v5"):
            return demonstrators.mujoco_expert(data / "experts" / f"{self.name}.npz")
        return self.script or demonstrators.SCRIPTS.get(self.env, "expert")

    def record(self, path: Path, data: Path, seed: int) -> dict[str, Any]:
        env: Any = self.env
        policy = demonstrators.noisy_salvager(seed) if self.flaw == "noisy" else self.expert(data)
        if self.flaw == "falls":
            env = demonstrators.Clocked()
            policy = env.fall
        options = self.env_kwargs or None
        return demotools.record(env, path, policy, self.episodes, seed=seed, env_kwargs=options)

    def record_steps(self, path: Path, steps: int, seed: int) -> None:
        """Exactly so many of a built-in expert's."""
        with demotools.DemoRecorder(gym.make(self.env), path, force=True) as env:
            task: Any = env.unwrapped
            seen, _ = env.reset(seed=seed)
            for _ in range(steps):
                seen, _, terminated, truncated, _ = env.step(task.expert_action(seen))
                if terminated or truncated:
                    seen, _ = env.reset()

    def evaluate(self, policy: Any, **options: Any) -> dict[str, Any]:
        return demotools.evaluate(
            policy, self.env, env_kwargs=self.env_kwargs, **EVALUATION | options
        )


@dataclass(frozen=True)
class Case:
    method: str
    task: Task
    config: str | None = None  # In configs/. Without one, it is `clone` or `dagger`.
    seeds: int = 3
    steps: int | None = None  # A budget other than the config's, or a number of labels.
    options: dict[str, Any] = field(default_factory=dict)
    peer_seeds: int = 0

    @property
    def name(self) -> str:
        return f"{self.method}: {self.task.name}"

    def settings(self) -> dict[str, Any]:
        settings = only_behavior(CONFIGS / str(self.config))
        return settings | ({"max_steps": self.steps} if self.steps else {})


CLASSIC = [Task("MountainCar-v0"), Task("Acrobot-v1"), Task("CartPole-v1")]
HOPPER, CHEETAH = Task("Hopper-v5"), Task("HalfCheetah-v5")
ANT = Task("Ant-v5", env_kwargs={"include_cfrc_ext_in_observation": False})
GAME, OBSTACLE = Task("Salvage-v0", 20), Task("Obstacle-v0", 40)

CASES = [
    *(Case("GAIL", task, "gail.yaml", peer_seeds=1) for task in CLASSIC),
    *(
        Case("GAIL", Task("MountainCar-v0", script=script), "gail.yaml")
        for script in (demonstrators.rock_right_first, demonstrators.rock_and_coast)
    ),
    Case("GAIL", Task("CartPole-v1", flaw="falls"), "gail.yaml", peer_seeds=1),
    Case("GAIL", HOPPER, "gail.yaml", steps=1_000_000, peer_seeds=1),
    Case("GAIL", CHEETAH, "gail.yaml", steps=1_000_000, seeds=1),
    Case("GAIL without actions", GAME, "gail_observations.yaml"),
    *(Case("clone", task) for task in (HOPPER, CHEETAH, Task("Walker2d-v5"), ANT)),
    Case("BC + GAIL + reward", Task("Salvage-v0", 20, flaw="noisy"), "imperfect_demos.yaml"),
    Case("clone", OBSTACLE),
    Case("clone --head gaussian", OBSTACLE, options={"head": "gaussian"}),
    Case("clone --mixture 4", OBSTACLE, options={"mixture": 4}),
    *(
        Case(f"{method}, {labels:,} labels", GAME, seeds=5, steps=labels)
        for labels in (200, 600, 3000)
        for method in ("clone", "dagger")
    ),
]
