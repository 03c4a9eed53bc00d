"""Groups: who is whose mate, what each is paid, and credit after death."""

import numpy as np
import pytest
from support import config, scalars
from toys import Dungeon

import demotools
from demotools.envs.agent_env import DecisionSteps, Steps, TerminalSteps
from demotools.rollout.group_tracker import GroupTracker
from demotools.spec import ActionBuffers

GROUPS = {1: 7, 2: 7, 3: 7, 4: 0, 5: 0}


def agents(kind, seen, rewards=None, **more):
    """`seen` has each one's observation, by its id."""
    ids = np.array(list(seen), int)
    rewards = np.array([(rewards or {}).get(agent, 0) for agent in seen], "f4")
    observations = [np.array(list(seen.values()), "f4")[:, None]]
    return kind(ids, observations, rewards, group_ids=np.array([GROUPS[a] for a in seen]), **more)


def decide(tracker, seen, rewards=None, ended=None):
    decisions = agents(DecisionSteps, seen, rewards, action_masks=None)
    completed = tracker.complete(Steps(decisions, ended))
    tracker.add_decisions(decisions, ActionBuffers(-decisions.observations[0], np.zeros((9, 0))))
    return [
        (
            sorted((mate.sensors[0].item(), mate.continuous.item()) for mate in step.mates),
            sorted(sensors[0].item() for sensors in step.survivors),
            step.mate_reward,
        )
        for step in completed
    ]


def test_each_step_has_its_mates_actions_their_rewards_once_and_the_survivors():
    tracker = GroupTracker()
    assert decide(tracker, {1: 10, 2: 20, 3: 30, 4: 40, 5: 50}) == []
    death = agents(TerminalSteps, {1: 11}, {1: -1}, truncated=np.array([False]))
    assert decide(tracker, {2: 21, 4: 41}, {2: 4, 4: 8}, death) == [
        ([(20, -20), (30, -30)], [21, 30], 4),
        ([(10, -10), (30, -30)], [21, 30], -1),
        ([], [41], 0),
    ]
    assert decide(tracker, {3: 31}) == [([(21, -21)], [21, 31], 3)]
    end = agents(TerminalSteps, {2: 22, 3: 32}, truncated=np.array([False, True]))
    assert decide(tracker, {2: 0, 3: 0}, {2: 9}, end) == [
        ([(31, -31)], [32], 0),
        ([(21, -21)], [32], 0),
    ]


@pytest.mark.parametrize(("trainer", "low", "high"), [("poca", 0.44, 0.46), ("ppo", -0.05, 0.05)])
def test_one_agent_dies_for_the_group_only_if_it_gets_the_credit(trainer, low, high):
    run = demotools.train(config(trainer, max_steps=15_000), Dungeon, "r", seed=1)
    assert low < demotools.evaluate(run["folder"], Dungeon, 2)["mean_return"] < high
    assert ("Losses/Baseline Loss" in scalars(run)) == (trainer == "poca")


@pytest.mark.parametrize("task", [Dungeon, "Goal1DCamera-v0", "Goal1DMemory-v0"])
def test_it_trains_and_resumes_with_cloning_gail_and_memory(task):
    demotools.record(task, "e.demo", "random", 4, seed=0)
    settings = config(
        "poca",
        hyperparameters={"buffer_size": 128, "batch_size": 64, "critic_warmup_updates": 1},
        network_settings={"memory": {"memory_size": 8, "sequence_length": 4}},
        behavioral_cloning={"demo_path": "e.demo", "pretrain_updates": 5},
        reward_signals={"extrinsic": {}, "gail": {"demo_path": "e.demo"}},
    )
    demotools.train(settings, task, "r", seed=0, max_steps=150)
    logged = scalars(demotools.train(settings, task, "r", resume=True, max_steps=300))
    for tag in ("Losses/Policy Loss", "Policy/Gail Baseline Estimate", "Losses/Pretraining Loss"):
        assert logged[tag][-1][0] >= 300 and np.isfinite(logged[tag][-1][1])
