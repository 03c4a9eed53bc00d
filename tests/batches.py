"""Policies and batches whose every number is known."""

import torch

from bc.batches import CloningBatch
from demotools import BehaviorSpec, ObservationSpec
from demotools.policy.config import PolicyConfig
from demotools.policy.heads.base import ActionTargets
from demotools.policy.policy import Policy
from demotools.rl.batch import Batch


def constant_policy(actions, outputs, head="gaussian", **options):
    """It has one sensor of one value, and ignores it. `outputs` are raw means, then logits."""
    config = PolicyConfig(network={"num_layers": 0}, action_head={"type": head, **options})
    policy = Policy(BehaviorSpec((ObservationSpec((1,)),), actions), config)
    policy.head.output.weight.data.zero_()
    policy.head.output.bias.data[:] = torch.tensor(outputs)
    return policy


def batch_of(actions, **columns):
    """Zeros, and masks that allow everything, except for the given columns."""
    rows = len(next(iter(columns.values()), [0]))
    zeros, masks = torch.zeros(rows), torch.ones(rows, actions.mask_size, dtype=bool)
    usual = dict.fromkeys(["observations.0", "next_observations.0"], zeros[:, None])
    usual |= dict.fromkeys(["action_masks", "next_action_masks"], masks)
    usual |= dict.fromkeys(
        ["continuous", "raw_continuous"], torch.zeros(rows, actions.continuous_size)
    )
    usual |= dict.fromkeys(["rewards", "group_reward", "log_prob"], zeros)
    usual |= dict.fromkeys(["terminated", "truncated"], zeros.bool())
    usual |= dict.fromkeys(["policy_version", "episode_id", "group_id"], zeros.long())
    usual["discrete"] = torch.zeros(rows, actions.discrete_size, dtype=torch.int64)
    usual["lstm_state"] = torch.zeros(rows, 1, 0)
    return Batch.from_dict(usual | {name: torch.tensor(own) for name, own in columns.items()})


def cloning_batch(actions, chunk=None, **columns):
    batch = batch_of(actions, **columns)
    chunk = chunk and torch.tensor(chunk)
    targets = ActionTargets(batch.continuous, batch.discrete, batch.action_masks, chunk)
    return CloningBatch(batch.observations, targets)
