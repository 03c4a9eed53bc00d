"""`eval` gives what is needed to settle a question."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import run_cli
from toys import Dock, Echo, record_docking

import demotools
from demotools.rollout.significance import compare_returns

GAME = "Salvage-v0"


class Lottery(Echo):
    """Most of its return is the luck of its seed, which it draws before and during play."""

    def reset(self, **options):
        outcome = super().reset(**options)
        self.luck, self.length = self.np_random.normal(0, 10), 10
        return outcome

    def outcome(self, action):
        self.np_random.random(int(10 * abs(action[0])))
        return (self.luck + float(action[0])) / 10, False


def test_it_gives_each_return_the_standard_error_and_the_success_rate():
    words = "eval", "random", "--env", "Goal1DDiscrete-v0", "--episodes", 30, "--seed", 0
    result = json.loads(run_cli(*words, "--agents", 4, "--json").stdout)
    returns = np.array(result["returns"])
    assert len(returns) == 30 and result["mean_return"] == pytest.approx(returns.mean())
    assert result["standard_error"] == pytest.approx(returns.std(ddof=1) / 30**0.5)
    assert 0 < result["success_rate"] == (returns == 1).mean() < 1
    assert result["timed_out"] == (returns == 0).sum() and result["success_by"] == "environment"
    assert demotools.evaluate("random", "CartPole-v1", 2)["success_rate"] is None


def test_a_seed_gives_the_same_episodes_to_any_policy_and_any_number_of_agents():
    def returns(push, agents):
        return demotools.evaluate(lambda _: [push], Lottery, 9, seed=3, agents=agents)["returns"]

    assert returns(0.5, 1) == returns(0.5, 4)
    np.testing.assert_allclose(np.subtract(returns(0.9, 2), returns(0.1, 9)), 0.8, atol=1e-4)


def test_a_small_lead_shows_through_much_luck():
    policies = [lambda _: [0.1], lambda _: [0.3], lambda _: [0.3]]
    result = demotools.evaluate(policies, Lottery, 12, seed=0)
    assert result["models"][0]["standard_error"] > 1
    found = [(each["differs"], round(each["difference"], 3)) for each in result["comparisons"]]
    assert found == [(True, 0.2), (True, 0.2), (False, 0)]


def test_equal_policies_seldom_differ():
    rng = np.random.default_rng(0)
    pairs = rng.random((200, 2, 20)) < 0.3
    assert np.mean([compare_returns(*np.float64(pair))["differs"] for pair in pairs]) <= 0.05


def test_the_command_says_who_is_better_or_what_would_settle_it():
    words = "eval", "random", "expert", "--env", GAME, "--seed", 0, "--agents", 8
    assert "expert is better than random, by 1 " in run_cli(*words).stdout
    Path("mine.py").write_text("def left(seen):\n    return 0\n")
    words = "eval", "mine:left", "expert", "--env", "Goal1DDiscrete-v0", "--seed", 0
    assert "may be luck. About " in run_cli(*words, "--episodes", 4).stdout


@pytest.mark.parametrize(
    ("push", "limit", "counts"),
    [(0, None, (3, 3, 0)), (0, 20, (3, 0, 3)), (0.1, None, (0, 3, 0)), (1, None, (0, 0, 0))],
)
def test_it_counts_the_episodes_that_stalled_timed_out_or_were_cut(push, limit, counts):
    result = demotools.evaluate(lambda _: [push, 0], Dock, 3, max_episode_steps=limit)
    assert (result["stalled"], result["timed_out"], result["cut"]) == counts


def test_marked_takes_define_success(monkeypatch):
    monkeypatch.setattr("gail.progress_model._UPDATES", 300)
    demotools.edit(record_docking("a.demo"), "e.demo", good="0-11", bad="rest")
    policies = [lambda seen: [0.4, -2 * seen[1]], lambda _: [0.2, 0.5]]
    docking, falling = demotools.evaluate(policies, Dock, 8, demos="e.demo", seed=0)["models"]
    assert (docking["success_rate"], falling["success_rate"]) == (1, 0)
    assert docking["success_by"] == "good takes" and docking["mean_return"] == 0
