"""Policies of every build, with weights that are far from their start."""

import numpy as np
import torch

from demotools import ActionSpec, BehaviorSpec, ObservationSpec
from demotools.config.networks import NetworkSettings
from demotools.envs.agent_env import DecisionSteps
from demotools.policy.config import PolicyConfig
from demotools.policy.encoders.vision import MIN_SIDES
from demotools.policy.io import policy_content
from demotools.policy.residual import build_policy
from demotools.rollout.policy_actor import PolicyActor

VECTOR, GOAL = ObservationSpec((5,)), ObservationSpec((2,), is_goal=True)
COLOR, GRAY = ObservationSpec((3, 40, 44)), ObservationSpec((1, 36, 36))
LARGE = ObservationSpec((3, 75, 131))
FROZEN = [{"sensor": 0, "colors": 3}, {"sensor": 2, "colors": 2, "cnn": "simple"}]
ENTITIES, MORE = (ObservationSpec(shape, variable_length=True) for shape in [(6, 3), (2, 4)])
HYBRID = ActionSpec(2, (3, 1, 2))
MEMORY = {"memory": {"memory_size": 12, "sequence_length": 4}}
TANH, MIXTURE = {"type": "gaussian", "squash": "tanh"}, {"type": "mixture", "components": 3}
KEYS = {"type": "keys", "levels": [[-1, 0, 1], [0.5]]}
CHUNKS = {"type": "chunks", "horizon": 6, "n_action_steps": 3, "candidates": 3, "linear_inputs": 4}
RESIDUAL = {"type": "default", "residual": True, "skip_connection": True, "dropout": 0.3}
BUILDS = {name: ([COLOR, VECTOR, GRAY], {"vis_encode_type": name}) for name in MIN_SIDES} | {
    "camera alone": ([GRAY], {}),
    "continuous": ([VECTOR], {"actions": ActionSpec(3), "normalize": False}),
    "discrete": ([VECTOR], {"actions": ActionSpec(0, (4,)), "num_layers": 0}),
    "odd vectors": ([ObservationSpec((2, 3)), ObservationSpec((0,)), VECTOR], {}),
    "sac": ([VECTOR], {"head": TANH}),
    "sac from a clone": ([VECTOR], {"head": TANH | {"mean_squash": "clip"}}),
    "ppo from sac": ([VECTOR], {"head": {"type": "gaussian", "mean_squash": "tanh"}}),
    "mixture": ([VECTOR], {"head": MIXTURE}),
    "keys": ([VECTOR], {"head": KEYS, "extra": {"history": 1}}),
    "discrete keys": ([GRAY], {"head": "keys", "actions": ActionSpec(0, (4, 2))}),
    "axis keys": ([VECTOR], {"head": KEYS, "actions": ActionSpec(2)}),
    "chunks": ([VECTOR], {"head": CHUNKS, "actions": ActionSpec(3), "extra": {"history": 3}}),
    "chunks of 1": ([VECTOR], {"head": CHUNKS | {"n_action_steps": 1}}),
    "chunks of 2": ([VECTOR], {"head": CHUNKS | {"n_action_steps": 2, "linear_inputs": 0}}),
    "chunks and everything": (
        [GOAL, COLOR, ENTITIES, VECTOR],
        MEMORY
        | {
            "head": CHUNKS | {"levels": [[-1, 1], None]},
            "extra": {"history": 2, "encoder": RESIDUAL, "ignored_values": [1]},
        },
    ),
    "residual": ([VECTOR], {"head": KEYS, "extra": {"residual": {}}}),
    "held residual": (
        [GRAY, VECTOR],
        {"head": CHUNKS, "actions": ActionSpec(3), "extra": {"residual": {"hold_steps": 2}}},
    ),
    "frozen cameras": (
        [COLOR, VECTOR, LARGE, GRAY],
        {"head": CHUNKS, "extra": {"history": 1, "frozen_cameras": FROZEN}},
    ),
    "frozen camera, residual": (
        [COLOR],
        {"head": KEYS, "extra": {"frozen_cameras": FROZEN[:1], "residual": {}}},
    ),
    "grid with state": ([ObservationSpec((4, 3))], {"head": KEYS, "extra": {"history": 1}}),
    "memory": ([VECTOR], MEMORY),
    "attention": ([ENTITIES, VECTOR, MORE], {}),
    "attention alone": ([ENTITIES], {}),
    "mlagents": (
        [GRAY, GOAL, ENTITIES, VECTOR, MORE],
        MEMORY | {"extra": {"encoder": "mlagents"}, "vis_encode_type": "resnet"},
    ),
    "mlagents, a buffer alone": ([ENTITIES], {"extra": {"encoder": "mlagents"}}),
    "goal": ([VECTOR, GOAL], {}),
    "everything": ([GOAL, COLOR, ENTITIES, VECTOR], MEMORY | {"head": TANH}),
}


def policy_of(sensors, actions=HYBRID, head="gaussian", extra=None, **network):
    torch.manual_seed(0)
    settings = NetworkSettings(**{"hidden_units": 18, "normalize": True} | network)
    spec = BehaviorSpec(tuple(sensors), actions)
    policy = build_policy(spec, PolicyConfig(network=settings, action_head=head, **extra or {}))
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter += (0.3 if parameter.ndim == 1 else 0.02) * torch.randn_like(parameter)
        if hasattr(policy.head, "linear_weight"):
            policy.head.linear_weight.normal_(std=0.1)
            policy.head.residual_scale.uniform_(0.1, 0.3)
        if isinstance(output := getattr(policy.head, "output", None), torch.nn.Linear):
            output.weight *= 10
        for _, encoder in policy.cameras.items():
            encoder.moments.set_palette(torch.rand(encoder.moments.closeness.weight.shape[:2]), 1)
    sensors = policy.cameras.encode(decisions(spec, 9).observations)
    policy.normalizer.update(list(map(torch.from_numpy, sensors)))
    return policy


def played(policy, asked, deterministic=True):
    """The first step of an episode."""
    return PolicyActor(policy, deterministic).act(asked)


def decisions(spec, count, seed=0):
    rng, observations = np.random.default_rng(seed), []
    for sensor in spec.observation_specs:
        shape = (count, *sensor.shape)
        rows = (
            rng.integers(256, size=shape, dtype="u1")
            if len(shape) == 4
            else rng.normal(2, 3, shape).astype("f4")
        )
        if sensor.variable_length:
            rows[rng.random(shape[:2]) < 0.5] = 0
        observations.append(rows)
    masks = rng.random((count, spec.action_spec.mask_size)) < 0.6
    masks[:, [columns.start for columns in spec.action_spec.branch_slices]] = True
    return DecisionSteps(np.arange(count), observations, np.zeros(count, "f4"), masks)


def saved(policy, path="policy.pt"):
    torch.save(policy_content(policy, "Test", "bc"), path)
    return path
