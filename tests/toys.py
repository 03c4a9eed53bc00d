"""Tiny tasks that each isolate one way to get learning wrong."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import demotools
from demotools.envs.tasks.goal import Goal1D

BOX = spaces.Box(-1, 1, (1,))


class Toy(gym.Env):
    observation_space = BOX
    action_space = BOX
    length = 10
    ends_by_time_limit = True

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), self.info()

    def step(self, action):
        reward, stops = self.outcome(action)
        self.t += 1
        over = self.t >= self.length
        terminated = stops or (over and not self.ends_by_time_limit)
        return self.observe(), reward, terminated, over and not terminated, self.info()

    def observe(self):
        return self.np_random.uniform(-1, 1, 1).astype("f4")

    def info(self):
        return {}

    def outcome(self, action):
        return 1.0, False


class Echo(Toy):
    """Its return is the mean action played."""

    def outcome(self, action):
        return float(action[0]) / self.length, False


class PickTheLight(Toy):
    """A new light each step, so a label that is one step late is useless."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(4)

    def observe(self):
        self.light = int(self.np_random.integers(4))
        return self.light

    def outcome(self, action):
        return (action == self.light) / self.length, False


class Fork(Toy):
    """One step. From 1 it pays 3 and ends; from -1 it pays 1, and a time limit cuts it at 1."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start = self.np_random.choice([-1, 1])
        return np.array([self.start], "f4"), {}

    def step(self, action):
        return np.ones(1, "f4"), 2.0 + self.start, self.start == 1, self.start == -1, {}


class Quit(Toy):
    """Action 1 ends the episode. Nothing in the observation tells one step from another."""

    action_space = spaces.Discrete(2)
    length = 30

    def outcome(self, action):
        return 0.0, action == 1


class TwoSensors(Toy):
    """The goal is in the second sensor, and its sign is the right choice."""

    observation_space = spaces.Dict(noise=spaces.Box(-1, 1, (2,)), signal=BOX)
    action_space = spaces.Dict(push=BOX, side=spaces.Discrete(2))

    def observe(self):
        self.seen = self.np_random.uniform(-1, 1, 3).astype("f4")
        return {"noise": self.seen[:2], "signal": self.seen[2:]}

    def outcome(self, action):
        return float(action["side"] == (self.seen[2] > 0)) / self.length, False


class Camera(Toy):
    """One flat color per frame."""

    observation_space = spaces.Box(0, 255, (36, 40, 3), np.uint8)
    action_space = spaces.Discrete(2)
    length = 5

    def observe(self):
        return np.tile(self.np_random.integers(256, size=3, dtype=np.uint8), (36, 40, 1))

    def outcome(self, action):
        return 0.0, False


class Corridor(Toy):
    """Pays only at its far end, which a random walk all but never reaches in time."""

    observation_space = spaces.Discrete(25)
    action_space = spaces.Discrete(3)
    length = 40

    def observe(self):
        self.place = self.place if self.t else 0
        return self.place

    def outcome(self, action):
        self.place = max(self.place + action - 1, 0)
        return float(self.place == 24), self.place == 24


class Plane(Toy):
    """The 1-D task along two axes at once, so each kind of action has two dimensions."""

    observation_space = spaces.Box(-1, 1, (6,))
    length = 30

    def __init__(self, actions):
        self.kind, self.axes = actions, [Goal1D(actions), Goal1D(actions)]
        velocities, keys = spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 2])
        kinds = {"continuous": velocities, "discrete": keys}
        self.action_space = kinds.get(actions) or spaces.Tuple((velocities, keys))

    def observe(self):
        if not self.t:
            self.seen = [a.reset(seed=int(self.np_random.integers(2**31)))[0] for a in self.axes]
        return np.concatenate(self.seen)

    def outcome(self, action):
        total = 0.0
        for i, axis in enumerate(self.axes):
            if abs(self.seen[i][0]) < 1:
                own = (
                    [part[i : i + 1] for part in action]
                    if self.kind == "hybrid"
                    else action[i : i + 1]
                )
                self.seen[i], reward, *_ = axis.step(own)
                self.seen[i][1:] *= not reward  # A finished axis must not look like a near one.
                total += reward / 2
        return total, all(abs(seen[0]) == 1 for seen in self.seen)


gym.register("Camera-v0", Camera)


class Duel:
    """A PettingZoo parallel game of one move each, which only self-play gets right.

    Move 0 is sound: it beats move 1, and wins a little from the weak moves that follow. Move 1
    beats those outright, so it is the best answer to an untrained opponent.
    """

    def __init__(self, names=("player_0", "player_1"), moves=(8, 8)):
        self.possible_agents, self.moves = list(names), dict(zip(names, moves, strict=True))

    def observation_space(self, agent):
        return BOX

    def action_space(self, agent):
        return spaces.Discrete(self.moves[agent])

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, np.ones(1, "f4")), {}

    def step(self, actions):
        wins = {(0, 1): 1, (0, 2): 0.25, (1, 2): 1}
        first, second = (min(actions[agent], 2) for agent in self.agents)
        score = wins.get((first, second), 0) - wins.get((second, first), 0)
        names, self.agents = self.agents, []
        rewards = dict(zip(names, (score, -score), strict=True))
        return dict.fromkeys(names, np.ones(1, "f4")), rewards, dict.fromkeys(names, True), {}, {}

    def close(self):
        pass


class Traced(Goal1D):
    """Leaves its process's id in the folder `pids`."""

    def __init__(self):
        super().__init__()
        Path("pids").mkdir(exist_ok=True)
        Path("pids", str(os.getpid())).touch()


gym.register("Traced-v0", Traced, max_episode_steps=30)


class Aim(Toy):
    """Pays for a stick at 0.8 of the observation, and for a button held while it is above 0."""

    action_space = spaces.Tuple((BOX, spaces.Discrete(2)))
    ends_by_time_limit = False

    def __init__(self, scale=1.0):
        self.scale = scale

    def observe(self):
        self.target = super().observe()
        return self.target

    def outcome(self, action):
        (stick,), button = action
        earned = 1 - abs(stick - 0.8 * self.target[0]) - (button != (self.target[0] > 0))
        return self.scale * float(earned) / self.length, False


def middling_aim(observation):
    """Earns 0.55: its stick goes half the way, and its button comes late."""
    return 0.4 * observation, [int(observation[0] > 0.5)]


class Dungeon:
    """A PettingZoo game for two, on a line. One must die on the dragon for the other to get out.

    Dying costs 0.1, and only an agent that is still there gets the 1 for the escape.
    """

    possible_agents, REACH, LENGTH = ("hero_0", "hero_1"), 3, 20

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (3,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        self.places = dict.fromkeys(self.agents, 0)
        return self.observe(self.agents), {}

    def observe(self, agents):
        role, is_open = {"hero_0": -1, "hero_1": 1}, len(self.agents) == 1
        return {a: np.array([self.places[a] / self.REACH, role[a], is_open], "f4") for a in agents}

    def step(self, actions):
        acting, self.t = list(self.agents), self.t + 1
        for agent in acting:
            moved = self.places[agent] + int(actions[agent]) - 1
            self.places[agent] = min(max(moved, -self.REACH), self.REACH)
        if len(acting) == 2:
            rewards = {a: -0.1 for a in acting if self.places[a] == -self.REACH}
        else:
            rewards = {a: 1.0 for a in acting if self.places[a] == self.REACH}
        self.agents = [agent for agent in acting if agent not in rewards]
        seen, is_late = self.observe(acting), self.t >= self.LENGTH
        truncated = {agent: is_late and agent in self.agents for agent in acting}
        self.agents = [] if is_late else self.agents
        return seen, rewards, {a: a in rewards for a in acting}, truncated, {}

    def close(self):
        pass


class Shown(Toy):
    """It shows the given observations in turn, and notes the actions that reach it."""

    def __init__(self, observation_space, observations, action_space=BOX):
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self.length, self.played = observations, len(observations) - 1, []

    def observe(self):
        return self.observations[self.t]

    def outcome(self, action):
        self.played.append(np.array(action))
        return 1.0, False


class Dock(Toy):
    """A point goes to a dock at x = 1, or falls off anywhere along the sides. It pays nothing."""

    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Box(-1, 1, (2,))
    length = 80

    def observe(self):
        if not self.t:
            self.place = np.array([-1, self.np_random.uniform(-0.5, 0.5)])
        return np.float32(self.place)

    def step(self, action):
        self.place = self.place + 0.1 * np.asarray(action)
        self.t += 1
        (x, y), seen = self.place, np.float32(self.place)
        docked, fell = x > 1 and abs(y) < 0.2, abs(y) > 1 or abs(x) > 1.2
        return seen, self.pays * docked, bool(docked or fell), self.t >= self.length, {}

    pays = 0.0


class PaidDock(Dock):
    pays = 1.0


def record_docking(path, good=12, bad=4, task=Dock):
    """A slow and unsteady script docks, and then drifts off the side at different places."""
    rng, env = np.random.default_rng(0), task()

    def pilot(observation):
        nonlocal takes, drift
        if not env.t:
            takes, drift = takes + 1, [0.3 * (takes - good) / max(bad, 1), 0.4 * (-1) ** takes]
        course = drift if takes > good else [0.4, -2 * observation[1]]
        return np.clip(course + rng.normal(0, 0.05, 2), -1, 1)

    takes, drift = 0, None
    demotools.record(env, path, pilot, good + bad, seed=0)
    return path
