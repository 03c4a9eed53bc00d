"""Policies that carry a state: history, chunks and dithering, in torch and as Unity steps them."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from networks import CHUNKS, ENTITIES, GRAY, KEYS, MEMORY, VECTOR, decisions, policy_of

from demotools import ActionSpec
from demotools.policy.heads import dithering
from demotools.policy.history import ObservationHistory
from demotools.policy.onnx.export import checked_onnx
from demotools.policy.onnx.model import OnnxModel
from demotools.rollout.actors import OnnxActor
from demotools.rollout.policy_actor import PolicyActor

STATEFUL = pytest.mark.parametrize(
    ("sensors", "options"),
    [
        ([VECTOR], {"head": KEYS, "extra": {"history": 1}}),
        ([VECTOR, GRAY, ENTITIES], MEMORY | {"head": CHUNKS, "extra": {"history": 2}}),
        ([VECTOR], MEMORY),
        ([VECTOR], {"head": CHUNKS, "extra": {"residual": {"hold_steps": 3}}}),
    ],
)


def exported(policy, deterministic=True):
    return OnnxActor(OnnxModel(checked_onnx(policy, "x"), "x"), deterministic)


def blank(asked):
    return replace(asked, observations=[np.zeros_like(rows) for rows in asked.observations])


def episode(actor, steps):
    played = (actor.act(asked) for asked in steps)
    return np.array([np.hstack([each.continuous, each.discrete]) for each in played])


@STATEFUL
def test_an_episode_starts_clean_when_stepped_as_unity_steps_it(sensors, options):
    policy = policy_of(sensors, **options)
    policy.config.sampled_export = False
    steps = [decisions(policy.spec, 2, seed) for seed in range(8)]
    expected = episode(PolicyActor(policy, deterministic=True), steps)

    unity = exported(policy, deterministic=False)  # The outputs that Unity reads by default.
    episode(unity, steps[:5])
    unity.states.reset(steps[0].agent_ids)  # At an end it drops the state, and runs on zeros.
    unity.act(blank(steps[0]))
    assert unity.states.get(steps[0].agent_ids).any()
    np.testing.assert_allclose(episode(unity, steps), expected, atol=1e-4)


@STATEFUL
def test_an_agent_that_truly_sees_zeros_carries_its_state_on(sensors, options):
    policy = policy_of(sensors, **options)
    asked = blank(decisions(policy.spec, 1))
    asked.action_masks[:] = True
    played = episode(exported(policy), [asked] * 12)
    np.testing.assert_allclose(played, episode(PolicyActor(policy, True), [asked] * 12), atol=1e-4)
    assert len(np.unique(played, axis=0)) > 1


def test_dithering_gives_each_choice_its_share_evenly():
    logits, error, counts = torch.tensor([[0.6, 0.3, 0.1]]).log(), torch.zeros(1, 3), 0
    for step in range(1, 101):
        chosen, error = dithering.choose(logits, error, deterministic=True)
        counts = counts + chosen
        assert (counts - step * logits.exp()).abs().max() < 1


def test_dithering_never_plays_a_choice_that_is_owed_but_forbidden():
    chosen, _ = dithering.choose(torch.tensor([[0, -1e8]]), torch.tensor([[-0.9, 0.9]]), True)
    assert chosen.tolist() == [[1, 0]]


def test_a_chunk_is_played_open_loop_and_then_planned_anew():
    policy = policy_of([VECTOR], ActionSpec(2), CHUNKS)
    first, other = (decisions(policy.spec, 1, seed) for seed in (1, 2))
    steady, surprised = (
        episode(PolicyActor(policy, True), [first, *[later] * 3]) for later in (first, other)
    )
    assert (steady == surprised).all(axis=(1, 2)).tolist() == [True, True, True, False]


def test_history_is_the_scaled_change_since_each_earlier_step():
    history, state, changes = ObservationHistory(1, 2), torch.zeros(1, 3), []
    history.fit(torch.tensor([[2.0], [-2]]), torch.tensor([[0.0, 1], [0, -1]]))
    for value in (5.0, 6, 9, 13):
        earlier, state = history.step(torch.tensor([[value]]), state)
        changes.append(history(torch.tensor([[value]]), earlier)[0].tolist())
    assert changes == [[0, 0], [0.5, 1], [1.5, 4], [2, 7]]
    assert math.prod(state.shape) == history.state_size
