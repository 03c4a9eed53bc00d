"""Off-policy trainers learn from the demonstrations' own transitions and rewards."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import config, trainer_for
from toys import Toy

import demotools
from demotools.rl.demo_replay import demo_transitions
from demotools.rl.n_step import NStepBuffer

DEMOS = {"demo_path": "e.demo"}


class Choice(Toy):
    """Pays for the choice `paid`, if there is one."""

    action_space = spaces.Discrete(4)

    def __init__(self, paid=None):
        self.paid = paid

    def outcome(self, action):
        return float(action == self.paid), True


@pytest.mark.parametrize("paid", [1, 3])
def test_sac_learns_a_reward_that_only_the_demonstrations_hold(paid):
    demotools.record(lambda: Choice(paid), "e.demo", "random", 200, seed=0)
    run = demotools.train(config("sac", demo_replay=DEMOS, max_steps=800), Choice, "r", seed=0)
    played = demotools.evaluate(run["folder"], lambda: Choice(paid), 20, seed=0)
    assert played["mean_return"] == 1


def test_ppo_has_no_buffer_to_replay_them_in():
    with pytest.raises(demotools.DemotoolsError, match="Use trainer_type sac or residual"):
        demotools.train(config(demo_replay=DEMOS), Choice, "r")


class Count(Toy):
    """Shows the step, and pays one more than that."""

    observation_space = spaces.Box(0, 9, (1,))
    length = 4

    def __init__(self, ends_by_time_limit=True):
        self.ends_by_time_limit = ends_by_time_limit

    def observe(self):
        return np.array([self.t], "f4")

    def outcome(self, action):
        return self.t + 1.0, False


@pytest.mark.parametrize(("is_cut", "discounts"), [(True, [8, 8, 4, 2]), (False, [8, 0, 0, 0])])
def test_n_step_returns_stop_at_an_episodes_end(is_cut, discounts):
    demotools.record(lambda: Count(is_cut), "e.demo", "random", 3, seed=0)
    trainer = trainer_for(config("sac", reward_signals={"extrinsic": {"gamma": 0.5}}), Count)
    buffer = NStepBuffer(12, 1, trainer.signals, torch.device("cpu"))
    for block in demo_transitions(trainer.context.demos("e.demo"), trainer.policy):
        block.residual_inputs = block.observations[0]
        block.next_residual_inputs = block.next_observations[0]
        buffer.add(block, block.observations[0])
    batch = buffer.sample(50, steps=3, hold=2, rng=np.random.default_rng(0))
    step = batch.inputs[:, 0].long()
    assert set(step.tolist()) == {0, 1, 2, 3}
    for column, expected in [
        (batch.returns, [1 + 2 / 2 + 3 / 4, 2 + 3 / 2 + 4 / 4, 3 + 4 / 2, 4]),
        (batch.discounts, [each and 1 / each for each in discounts]),
        (batch.next_inputs, [3, 4, 4, 4]),
        (batch.corrections, [0.5, 1.5, 2.5, 3]),
    ]:
        assert column[:, 0].tolist() == torch.tensor(expected)[step].tolist()
