import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from support import config, run_cli
from toys import BOX, Duel

import demotools

SPREAD = "mpe2.simple_spread_v4"


@pytest.mark.parametrize(
    "name", [SPREAD, f"{SPREAD}:parallel_env", "mpe2:simple_spread_v4", "mpe2:mpe/simple_spread-v4"]
)
def test_a_real_task_records_under_each_of_its_names(name):
    assert (
        run_cli("record", name, "-o", "e.demo", "--policy", "random", "--episodes", 6).exit_code
        == 0
    )
    demos = demotools.load("e.demo")
    assert [(len(each), each.ending) for each in demos.episodes] == [(25, "truncated")] * 6
    assert demos.spec.observation_shapes == [(18,)]


@pytest.mark.long
def test_a_real_task_is_learned_from_its_recording_and_from_reward():
    def chase(observation):
        axis = np.abs(observation[2:]).argmax()
        return 1 + 2 * axis + int(observation[2 + axis] > 0)

    task = "mpe2.simple_v3"
    demotools.record(task, "e.demo", chase, 40, seed=0)
    demotools.clone("e.demo", "cloned", seed=0, updates=200)
    demotools.train(config(max_steps=12_000), task, "trained", seed=0)
    chance, cloned, trained = (
        demotools.evaluate(policy, task, 30, seed=1)["mean_return"]
        for policy in ("random", "results/cloned", "results/trained")
    )
    assert min(cloned, trained) > 0.5 * chance  # All are negative.


def test_each_kind_of_agent_is_a_behavior():
    task = "mpe2.simple_adversary_v3"
    both = {"default_settings": config(max_steps=600)["behaviors"]["Task"]}
    assert list(demotools.train(both, task, "r", agents=2)["behaviors"]) == ["adversary", "agent"]
    assert (
        "adversary, agent. Choose one with --behavior"
        in run_cli("eval", "results/r", "--env", task).stderr
    )
    played = run_cli("eval", "results/r", "--env", task, "--behavior", "agent")
    assert (played.exit_code, played.stderr) == (0, "")
    assert "Name one's folder" in run_cli("export", "results/r", "-o", "m.onnx").stderr


def test_agents_that_join_and_leave_keep_their_own_episodes_and_masks():
    class Relay(Duel):
        """The first agent plays ticks 0 to 3, and the second 2 to 5."""

        def observation_space(self, agent):
            return spaces.Dict(action_mask=spaces.MultiBinary(8), observation=BOX)

        def reset(self, seed=None, options=None):
            self.tick = -1
            return self.step({})[0], {}

        def step(self, actions):
            self.tick += 1
            spans = dict(zip(self.possible_agents, [(0, 3), (2, 5)], strict=True))
            self.agents = [a for a, (first, last) in spans.items() if first <= self.tick < last]
            seen = {"action_mask": np.arange(8) == self.tick, "observation": [self.tick]}
            present = {*actions, *self.agents}
            ended = {agent: agent not in self.agents for agent in present}
            return dict.fromkeys(present, seen), dict.fromkeys(present, self.tick), ended, {}, {}

    demotools.record(Relay, "e.demo", "random", 2)
    first, second = demotools.load("e.demo").episodes
    assert [each.actions.discrete[:, 0].tolist() for each in (first, second)] == [
        [0, 1, 2],
        [2, 3, 4],
    ]
    assert [each.rewards.tolist() for each in (first, second)] == [[1, 2, 3], [3, 4, 5]]


def test_a_game_that_takes_turns_is_refused():
    result = run_cli("record", f"{SPREAD}:env", "-o", "e.demo", "--policy", "random")
    assert ("parallel_env" in result.stderr, Path("e.demo").exists()) == (True, False)


def test_a_round_that_ends_for_one_agent_and_drops_all_ends_every_episode():
    class Dropped(Duel):
        def step(self, actions):
            seen, rewards, *_ = super().step(actions)
            return seen, rewards, {"player_0": True, "player_1": False}, {}, {}

    demotools.record(Dropped(), "a.demo", "random", 4)
    assert demotools.load("a.demo").lengths.tolist() == [1] * 4


@pytest.mark.parametrize(
    "place", ["lib/duel_v0.py", "lib/duel_v1/__init__.py", "duel_v2/__init__.py"]
)
def test_a_module_at_the_top_level_is_found_wherever_python_finds_it(place, monkeypatch):
    Path("lib").mkdir()
    Path(place).parent.mkdir(exist_ok=True)
    Path(place).write_text("from toys import Duel as parallel_env")
    monkeypatch.syspath_prepend("lib")
    name = re.search(r"duel_v\d", place)[0]
    assert demotools.record(name, "e.demo", "random", 2)["episodes"] == 2
