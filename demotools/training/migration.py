"""The resume state in a checkpoint of each earlier version, restated as that of the next."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

from demotools.policy.migration import backbone_name, encoder_name, policy_name, policy_weights
from demotools.policy.policy import Policy

State = dict[str, Any]

_OUR_TRAINERS = ("ppo", "sac", "bc")
_OUR_SIGNAL = r"signals\.by_name\.(?:gail|curiosity|rnd)\."
# Per old prefix: the new one, and how the rest of the name changes.
_MOVES: list[tuple[str, str, Callable[[str], str]]] = [
    (r"policy\.", "policy.", policy_name),
    (r"starting_policy\.", "anchor_policy.", policy_name),
    (r"own_critic_body\.", "critic.backbone.", backbone_name),
    (r"((?:target_)?critic\.)body\.", r"\1backbone.", backbone_name),
    (rf"({_OUR_SIGNAL})inputs\.", r"\1normalizer.", str),
    (rf"({_OUR_SIGNAL}(?:discriminator\.)?)body\.", r"\1encoder.", encoder_name),
    (rf"({_OUR_SIGNAL}(?:target|predictor)\.)", r"\1", encoder_name),
    (r"(cloning\.)?fit\.", r"\1bc.", str),
]
# Version 1 numbered an optimizer's parameters: those under these prefixes, in the file's order.
_CLONED = r"policy\.(body|head|mixture)\."
_OPTIMIZED = {
    "optimizer": [r"policy\.", r"own_critic_body\.", r"critic\.head\."],
    "critic_optimizer": [r"critic\."],
    "actor_optimizer": [r"policy\.", "log_entropy_coefficients"],
    "fit.optimizer": [_CLONED],
    "cloning.fit.optimizer": [_CLONED],
    "cloning.optimizer": [r"policy\."],
    "signals.by_name.gail.optimizer": [r"signals\.by_name\.gail\.discriminator\."],
    "signals.by_name.curiosity.optimizer": [r"signals\.by_name\.curiosity\.(body|\w+_model)\."],
    "signals.by_name.rnd.optimizer": [r"signals\.by_name\.rnd\.predictor\."],
}
_BUFFERS = r"policy\.inputs\..*|.*\.bottleneck\.beta"
_REPLAY_COLUMNS = [
    *("action_masks", "next_action_masks", "continuous", "discrete", "rewards"),
    *("terminated", "truncated", "raw_continuous", "episode_id", "lstm_state"),
]


def resume_state_of_checkpoint_1(checkpoint: Mapping[str, Any]) -> State:
    """The entries "state" and "extras". A plugin's own state keeps its names."""
    state, extras = dict(checkpoint["state"]), dict(checkpoint["extras"])
    if "self_play" in extras:
        window = [(policy_weights(weights), elo) for weights, elo in extras["self_play"]["window"]]
        extras["self_play"] = extras["self_play"] | {"window": window}
    if checkpoint["trainer_type"] in _OUR_TRAINERS:
        for optimizer in [name for name in _OPTIMIZED if f"{name}.steps" in state]:
            state[f"{optimizer}._extra_state"] = _take_optimizer(state, optimizer)
        state = {_new_name(name): value for name, value in state.items()}
        state["_extra_state"] = _trainer_counters(state["_extra_state"])
        for name in {"bc._extra_state", "cloning.bc._extra_state"} & set(state):
            state[name] = _cloning_progress(state[name])
    if "signals.by_name.gail.policy_logit" in state:
        state["signals.by_name.gail.ending_bonus"] = torch.zeros(())
    state = {name: value for name, value in state.items() if not name.startswith("policy.")}
    return {"state": state, "extras": extras}


def state_of_checkpoint_2(state: State, policy: Policy) -> State:
    """A saved replay buffer had a residual actor's inputs as one more sensor."""
    if not (replay := state["_extra_state"].get("replay")):
        return state
    last = len(policy.spec.observation_specs)
    names = {f"{side}observations.{last}": f"{side}residual_inputs" for side in ("", "next_")}
    columns = {names.get(name, name): column for name, column in replay["columns"].items()}
    return state | {
        "_extra_state": state["_extra_state"] | {"replay": replay | {"columns": columns}}
    }


def _new_name(name: str) -> str:
    for old, new, rename_rest in _MOVES:
        if match := re.match(old, name):
            return match.expand(new) + rename_rest(name[match.end() :])
    return name


def _take_optimizer(state: State, optimizer: str) -> State:
    """Removes its numbered moments from `state`, and returns them by parameter name."""
    names = [
        name
        for prefix in _OPTIMIZED[optimizer]
        for name in state
        if re.match(prefix, name) and not re.fullmatch(_BUFFERS, name) and state[name].numel()
    ]
    steps = state.pop(f"{optimizer}.steps")
    return {
        re.sub(_OUR_SIGNAL, "", _new_name(name)): {
            "step": step,
            "exp_avg": state.pop(f"{optimizer}.mean_{index}"),
            "exp_avg_sq": state.pop(f"{optimizer}.square_{index}"),
        }
        for index, (name, step) in enumerate(zip(names, steps, strict=True))
    }


def _trainer_counters(old: State) -> State:
    new = {{"began_trained": "is_pretrained"}.get(name, name): old[name] for name in old}
    if "replay" in old:
        new["replay"] = old["replay"] | {"columns": _replay(old["replay"]["columns"])}
    return new


def _replay(columns: list[torch.Tensor]) -> State:
    """SAC reads none of the columns that are new, so zeros stand in for them."""
    sensors = (len(columns) - len(_REPLAY_COLUMNS)) // 2
    names = [f"{side}observations.{i}" for side in ("", "next_") for i in range(sensors)]
    named = dict(zip([*names, *_REPLAY_COLUMNS], columns, strict=True))
    rows, parts = len(named["rewards"]), named["continuous"].shape[1] + named["discrete"].shape[1]
    return named | {
        "group_reward": torch.zeros(rows),
        "log_prob": torch.zeros(rows, parts),
        "policy_version": torch.zeros(rows, dtype=torch.int64),
        "group_id": torch.zeros(rows, dtype=torch.int64),
    }


def _cloning_progress(old: State) -> State:
    return {name: old[name] for name in ("updates", "total", "held_out", "score")} | {
        "best_error": old["least_error"],
        "best_weights": policy_weights(old["kept_weights"]),
        "best_update": old["kept_at"],
        "demos": None,
    }
