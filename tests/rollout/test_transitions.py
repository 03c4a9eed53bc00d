"""What a rollout worker makes of an environment's steps."""

import itertools

import numpy as np
import pytest
import torch
from support import config

import demotools
from demotools import ActionBuffers, ActionSpec, BehaviorSpec, ObservationSpec
from demotools.envs.agent_env import AgentEnv, DecisionSteps, Steps, TerminalSteps
from demotools.rl.batch import obs, to_batch
from demotools.rl.ppo import PPO
from demotools.rollout.agent_processor import AgentProcessor
from demotools.rollout.policy_actor import PolicyOutput


def test_the_processor_follows_agents_that_skip_leave_and_return():
    processor = AgentProcessor("Task", itertools.count())

    def columns(seen):
        values = np.array(list(seen.values()), "f4")
        return np.array(list(seen), int), [values[:, None]], values

    def step(deciding, ending=None):
        """Each agent's observation is also its reward, and its action is the negative."""
        ids, observations, rewards = columns(deciding)
        decisions = DecisionSteps(ids, observations, rewards, np.ones((len(ids), 0), bool))
        processor.add_outcomes(
            Steps(decisions, ending and TerminalSteps(*columns(ending), np.array([True])))
        )
        actions = ActionBuffers(-observations[0], np.zeros((len(ids), 0), "i4"))
        nothing = actions.continuous[:, :0]
        output = PolicyOutput(actions, actions.continuous, nothing, nothing)
        processor.add_decisions(decisions, output, version=0)
        if not (done := processor.take()):
            return []
        parts = done.observations[0], done.continuous, done.next_observations[0]
        return np.column_stack([*parts, done.truncated, done.episode_id]).tolist()

    assert step({70: 1, 5: 2}) == []
    assert step({5: 3, 900: 4}) == [[2, -2, 3, False, 0]]
    assert step({70: 6, 900: 7}, ending={70: 5}) == [[1, -1, 5, True, 1], [4, -4, 7, False, 2]]
    assert step({70: 8}, ending={123: 0}) == [[6, -6, 8, False, 3]]
    assert processor.episodes == [(5, 1, 5, True, 0, False)]


class Squad(AgentEnv):
    """Seven agents in two groups. Each step pays an agent 1, and its group the group's id."""

    def __init__(self):
        self.behavior_specs = {"Task": BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1, (3,)))}
        self.rng = np.random.default_rng(0)

    def reset(self, seed=None):
        return self.step({})

    def step(self, actions):
        groups, seen = 5 + np.arange(7) % 2, self.rng.random((7, 1), "f4")
        columns = np.arange(7), [seen], np.ones(7, "f4"), np.ones((7, 3), bool)
        return {
            "Task": Steps(
                DecisionSteps(*columns, group_ids=groups, group_rewards=groups.astype("f4"))
            )
        }

    def close(self):
        pass


@pytest.fixture
def buffers(monkeypatch):
    """Each of PPO's buffers, with the log-probabilities that its policy gives before the update."""
    seen, update = [], PPO.update

    def watched(ppo):
        batch = to_batch(ppo.rollout.take(np.arange(len(ppo.rollout))), ppo.device)
        seen.append((batch, ppo.policy(*obs(batch)).log_prob(batch.raw_continuous, batch.discrete)))
        update(ppo)

    monkeypatch.setattr(PPO, "update", watched)
    sizes = {"buffer_size": 40, "batch_size": 20, "learning_rate": 0.05}
    demotools.train(config(max_steps=126, hyperparameters=sizes), Squad(), "r", seed=0)
    return seen


def test_a_step_past_a_full_buffer_keeps_the_log_probability_of_the_policy_that_acted(buffers):
    batch, current = buffers[1]
    assert batch.policy_version.tolist() == [0] * 2 + [1] * 38  # 6 steps of 7 agents fill 40 rows.
    torch.testing.assert_close(batch.log_prob[2:], current[2:])
    assert (batch.log_prob[:2] - current[:2]).abs().min() > 1e-4


def test_transitions_carry_their_group_and_its_reward(buffers):
    batch, _ = buffers[0]
    assert batch.group_id[:7].tolist() == [5, 6, 5, 6, 5, 6, 5]
    assert batch.group_reward.tolist() == batch.group_id.tolist()
    assert (batch.rewards - batch.group_reward).unique().tolist() == [1]


def test_a_stale_step_is_weighted_and_its_ratio_starts_at_one(monkeypatch):
    seen, correct = [], PPO._correct_stale_steps

    def watched(ppo):
        before = to_batch(ppo.rollout.take(np.arange(40)), ppo.device)
        present = ppo.policy(*obs(before)).log_prob(before.raw_continuous, before.discrete).detach()
        weights = correct(ppo)
        torch.testing.assert_close(torch.tensor(ppo.rollout.columns.log_prob), present)
        seen.append((weights, (present - before.log_prob).sum(dim=1).exp().clamp_max(2)))
        return weights

    monkeypatch.setattr(PPO, "_correct_stale_steps", watched)
    sizes = {"buffer_size": 40, "batch_size": 20, "learning_rate": 0.05}
    demotools.train(
        config(max_steps=84, hyperparameters=sizes, threaded=True), Squad(), "r", seed=0
    )
    torch.testing.assert_close(*seen[1])
    assert (seen[1][0] != 1).sum() == 37  # 2 that overflowed, and 5 steps of 7 agents.
