"""Restates ML-Agents' actor, given by its parameters' names, as our config and weights."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from demotools.spec import ActionSpec, BehaviorSpec, SensorKind

Weights = Mapping[str, Tensor]

SENSORS = "network_body.observation_encoder.processors."
LSTM = "network_body.lstm.lstm."
_BODY = "network_body._body_endoder."  # Spelled so.
_CONTINUOUS = "action_model._continuous_distribution."
_BRANCHES = "action_model._discrete_distribution.branches."
_ENCODER = "backbone.encoder."
_ATTENTION = {
    "x_self_encoder.seq_layers.0": "context.layers.0",
    "rsa.fc_q": "query",
    "rsa.fc_k": "key",
    "rsa.fc_v": "value",
    "rsa.fc_out": "mix",
}
_HYPERNETWORK = {"0": "mlp.layers.0", "2": "mlp.layers.1", "5": "weights"}
# By the first kernel's shape: the encoder's name, and its dense layer's place in ours.
_CAMERAS = {(16, 8): ("simple", 5), (32, 8): ("nature_cnn", 7), (35, 3): ("match3", 5)}
_RESNET, _NO_CONVOLUTIONS = ("resnet", 14), ("fully_connected", 1)


def with_current_names(weights: Weights) -> Weights:
    """Release 0.25 had another name for the body, and no `observation_encoder`."""
    old = {"network_body.linear_encoder.": _BODY, "network_body.processors.": SENSORS}
    pattern = "|".join(map(re.escape, old))
    return {re.sub(pattern, lambda found: old[found[0]], k): v for k, v in weights.items()}


def _under(prefix: str, weights: Weights) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): tensor for k, tensor in weights.items() if k.startswith(prefix)}


def action_spec(weights: Weights) -> ActionSpec:
    branches = _under(_BRANCHES, weights)
    sizes = tuple(len(branches[f"{index}.bias"]) for index in range(len(branches) // 2))
    return ActionSpec(len(weights.get(f"{_CONTINUOUS}mu.bias", ())), sizes)


def _camera(camera_weights: Weights) -> tuple[str, int]:
    if "conv_layers.0.weight" not in camera_weights:
        return _RESNET if "sequential.0.weight" in camera_weights else _NO_CONVOLUTIONS
    channels, _, kernel, _ = camera_weights["conv_layers.0.weight"].shape
    return _CAMERAS[channels, kernel]


def policy_config(weights: Weights, spec: BehaviorSpec) -> dict[str, Any]:
    body = _under(_BODY, weights)
    biases = [tensor for name, tensor in body.items() if re.fullmatch(r"\w+\.\d+\.bias", name)]
    network: dict[str, Any] = {
        "num_layers": len(biases),
        "hidden_units": len(biases[0]),
        "normalize": any(name.endswith("running_mean") for name in weights),
        "goal_conditioning_type": "hyper" if any("hypernet" in name for name in body) else "none",
    }
    for index in spec.sensors_of(SensorKind.IMAGE):
        network["vis_encode_type"] = _camera(_under(f"{SENSORS}{index}.", weights))[0]
    if f"{LSTM}bias_ih_l0" in weights:
        network["memory"] = {"memory_size": len(weights[f"{LSTM}bias_ih_l0"]) // 2}
    squash = "tanh" if f"{_CONTINUOUS}log_sigma.weight" in weights else "clip"
    head = {"type": "gaussian", "squash": squash}
    return {"network": network, "encoder": {"type": "mlagents"}, "action_head": head}


def policy_weights(weights: Weights, spec: BehaviorSpec) -> dict[str, Tensor]:
    ours = {f"backbone.memory.lstm.{k}": tensor for k, tensor in _under(LSTM, weights).items()}
    ours |= {_ENCODER + name: tensor for name, tensor in _encoder(weights, spec).items()}
    # Our heads also see the LSTM's input, which these do not use yet.
    skipped = weights[f"{LSTM}weight_ih_l0"].shape[1] if f"{LSTM}weight_ih_l0" in weights else 0
    ours |= {f"head.{name}": tensor for name, tensor in _head(weights, skipped).items()}
    return ours | {f"normalizer.{k}": tensor for k, tensor in _normalizer(weights, spec).items()}


def _encoder(weights: Weights, spec: BehaviorSpec) -> dict[str, Tensor]:
    ours = {}
    for place, index in enumerate(spec.sensors_of(SensorKind.IMAGE)):
        dense = _camera(camera := _under(f"{SENSORS}{index}.", weights))[1]
        for name, tensor in camera.items():
            name = re.sub(r"^dense(\.0)?", str(dense), name)
            ours[f"cameras.{place}." + re.sub(r"(conv_layers|sequential|layers)\.", "", name)] = (
                tensor
            )
    layers = {f"network_body.observation_encoder.{k}": tensor for k, tensor in _ATTENTION.items()}
    for place, index in enumerate(spec.sensors_of(SensorKind.BUFFER)):
        layers[f"{SENSORS}{index}.self_ent_encoder.seq_layers.0"] = f"embeddings.{place}"
    for theirs, layer in layers.items():
        ours |= {
            f"attention.{layer}.{k}": tensor for k, tensor in _under(f"{theirs}.", weights).items()
        }
    body = _under(_BODY, weights)
    for name, tensor in body.items():
        group, number, *rest = name.split(".")
        if rest[0] == "hypernet":
            ours[f"hyper.{_HYPERNETWORK[rest[1]]}.{rest[2]}"] = tensor
        elif f"{group}.{number}.weight" in body:
            ours[f"mlp.layers.{int(number) // 2}.{rest[0]}"] = tensor
        else:
            ours["hyper.bias"] = tensor
    return ours


def _head(weights: Weights, skipped: int) -> dict[str, Tensor]:
    actions, continuous = action_spec(weights), _under(_CONTINUOUS, weights)
    layers = [f"{_CONTINUOUS}mu"] * bool(actions.continuous_size)
    layers += [f"{_BRANCHES}{index}" for index in range(actions.discrete_size)]
    weight, bias = (torch.cat([weights[f"{n}.{k}"] for n in layers]) for k in ("weight", "bias"))
    head = {"output.weight": torch.nn.functional.pad(weight, (skipped, 0)), "output.bias": bias}
    if "log_sigma.weight" not in continuous:
        return head | {"log_std": continuous.get("log_sigma", torch.zeros(0)).flatten()}
    spread = torch.nn.functional.pad(continuous["log_sigma.weight"], (skipped, 0))
    return head | {"log_std": continuous["log_sigma.bias"], "log_std_weights": spread.T}


def _normalizer(weights: Weights, spec: BehaviorSpec) -> dict[str, Tensor]:
    indices = spec.sensors_of(SensorKind.VECTOR)
    sensors = [
        statistic for i in indices if (statistic := _under(f"{SENSORS}{i}.normalizer.", weights))
    ]
    count, mean, variance = torch.tensor(0.0), *torch.zeros(2, spec.vector_size)
    if sensors:
        count = sensors[0]["normalization_steps"].reshape(())
        mean = torch.cat([statistic["running_mean"] for statistic in sensors])
        variance = torch.cat([statistic["running_variance"] for statistic in sensors]) / count
    scale = torch.where(variance > 0, variance.rsqrt(), 1)
    statistics = {"count": count, "mean": mean, "variance": variance}
    return {k: statistic.double() for k, statistic in statistics.items()} | {
        "shift": mean,
        "scale": scale,
    }
