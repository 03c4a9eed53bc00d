"""Cameras, buffers, goals and memory, each doing what only it can."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from networks import ENTITIES, GOAL, MEMORY, MORE, VECTOR, decisions, played, policy_of
from support import config, pair, sensor, trainer_for, write_pairs
from toys import Toy

import demotools
from bc.batches import BatchMaker
from bc.loss import cloning_loss
from bc.samplers import sampler_for
from demotools import DemotoolsError, ObservationSpec
from demotools.policy.encoders.vision import MIN_SIDES
from demotools.policy.normalizer import EncoderInputs
from demotools.policy.recurrent import RecurrentState
from demotools.rl.batch import CRITIC, POLICY, next_obs, obs, to_batch
from demotools.rl.ppo import PPO
from demotools.rollout.policy_actor import PolicyActor

TASK = "Goal1DMemory-v0"


@pytest.mark.parametrize("encoder", [name for name, side in MIN_SIDES.items() if side > 1])
def test_an_image_too_small_for_its_encoder_is_refused_with_those_that_fit(encoder):
    side = MIN_SIDES[encoder]
    policy = policy_of([ObservationSpec((3, side, side))], vis_encode_type=encoder)
    assert len(played(policy, decisions(policy.spec, 2))) == 2
    small = type(
        "Small", (Toy,), {"observation_space": spaces.Box(0, 255, (side - 1, 40, 3), "u1")}
    )
    small.observe = lambda self: self.observation_space.sample()
    message = rf"behaviors\.Task\.network_settings\.vis_encode_type: .* {side}x{side} .*Use .*fully"
    with pytest.raises(DemotoolsError, match=message):
        demotools.train(config(network_settings={"vis_encode_type": encoder}), small, "r")


def test_attention_ignores_the_order_of_entities_and_of_padding():
    policy = policy_of([ENTITIES, VECTOR, MORE])
    asked = decisions(policy.spec, 6)

    def action(entities):
        changed = replace(asked, observations=[entities, *asked.observations[1:]])
        return played(policy, changed).continuous

    entities = asked.observations[0]
    np.testing.assert_allclose(action(entities[:, [4, 2, 0, 5, 1, 3]]), action(entities), atol=1e-5)
    assert not np.allclose(action(entities * 2), action(entities), atol=1e-3)


@pytest.mark.long
@pytest.mark.parametrize(("shuffled", "low", "high"), [(False, 0.9, 1), (True, 0, 0.7)])
def test_a_clone_finds_the_entity_that_its_goal_names(shuffled, low, high):
    """Each entity is [kind, side]. The choice is the side of the one whose kind is the goal."""
    rng, records, label = np.random.default_rng(0), [], 0
    for _ in range(2000):
        goal, sides, rows = rng.integers(2), rng.choice([-1, 1], 2), np.zeros((5, 3))
        rows[rng.choice(5, 2, replace=False)] = np.column_stack([np.eye(2), sides])
        sensors = [
            sensor(rows.ravel(), [5, 3], dimension_properties=[4, 1]),
            sensor(np.eye(2)[goal], observation_type=1),
        ]
        records.append(pair(sensors, discrete=[label]))
        label = int(rng.integers(2) if shuffled else sides[goal] > 0)
    run = demotools.clone(write_pairs("e.demo", records, branches=[2]), "c", seed=0, updates=100)
    assert low <= run["behaviors"]["Test"]["validation"]["accuracy"][0] <= high


def test_goal_conditioning_can_be_turned_off():
    assert policy_of([VECTOR, GOAL]).backbone.encoder.goal.goal_columns == [slice(5, 7)]
    assert policy_of([VECTOR, GOAL], goal_conditioning_type="none").backbone.encoder.goal is None


def test_sequences_of_any_lengths_give_what_single_steps_do():
    policy, lengths = policy_of([VECTOR], **MEMORY), [3, 1, 5]
    rows, starts = torch.randn(sum(lengths), 5), torch.randn(3, policy.lstm_size)
    expected = []
    for sequence, memory in zip(rows.split(lengths), starts[:, None], strict=True):
        for row in sequence:
            features, memory = policy.backbone(
                EncoderInputs(row[None], [], []), RecurrentState(memory)
            )
            expected.append(features)
    actual, _ = policy.backbone(
        EncoderInputs(rows, [], []), RecurrentState(starts, torch.tensor(lengths))
    )
    torch.testing.assert_close(actual, torch.cat(expected))  # So no row of padding reaches a loss.


def test_each_agent_has_its_own_memory_until_its_episode_ends():
    policy = policy_of([VECTOR], **MEMORY)
    actor, asked = PolicyActor(policy, deterministic=True), decisions(policy.spec, 3)
    first = actor.act(asked).continuous
    actor.states.reset(np.array([1]))
    again = actor.act(replace(asked, agent_ids=np.array([0, 1, 7])))
    assert (again.continuous == first).all(axis=1).tolist() == [False, True, True]


def test_rollouts_hold_the_memories_that_policy_and_critic_had(monkeypatch):
    """With frozen weights, whole sequences, single steps and next steps must all agree."""
    checked = []

    def check(ppo):
        buffer = ppo.rollout
        rows, lengths = buffer.sequences(np.flatnonzero(buffer.starts_sequence))
        sequences, steps = (
            to_batch(buffer.take(rows), ppo.device, each) for each in (lengths, None)
        )
        goes_on = buffer.successors[rows] >= 0
        following = to_batch(buffer.take(buffer.successors[rows]), ppo.device)
        for backbone, network in [(ppo.policy.backbone, POLICY), (ppo.critic.backbone, CRITIC)]:
            views = [side(b, network) for side in (obs, next_obs) for b in (sequences, steps)]
            whole, single, next_whole, next_single, successors = (
                backbone(ppo.policy.normalizer(view.sensors), view.recurrent)[0]
                for view in [*views, obs(following, network)]
            )
            torch.testing.assert_close(whole, single)
            torch.testing.assert_close(next_whole, next_single)
            torch.testing.assert_close(next_whole[goes_on], successors[goes_on])
            assert (sequences.lstm_state[:, network] == 0).all(dim=1).float().mean() < 0.2
        checked.append(len(rows))

    monkeypatch.setattr(PPO, "update", check)
    demotools.train(config(network_settings=MEMORY, max_steps=1030), TASK, "r", seed=0)
    assert checked == [512, 512]


def test_cloning_in_sequences_has_the_loss_of_whole_episodes():
    demotools.record(TASK, "e.demo", "random", 6, seed=0)
    context = trainer_for(config(network_settings=MEMORY), TASK).context
    demos = context.demos("e.demo")
    maker = BatchMaker(context.policy, demos)
    (sequences,) = sampler_for(maker, demos.steps, context.rng).sample(len(demos.steps))
    blank = torch.zeros(6, context.policy.lstm_size)
    whole = maker.batch(demos.steps, RecurrentState(blank, torch.tensor(demos.demos.lengths)))
    losses = [cloning_loss(context.policy, batch).item() for batch in (whole, sequences)]
    sequences.recurrent.initial.zero_()
    assert losses[1] == pytest.approx(losses[0], rel=1e-6)
    assert cloning_loss(context.policy, sequences).item() != pytest.approx(losses[0], rel=1e-5)
