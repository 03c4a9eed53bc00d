"""The network that ML-Agents' weights fit. It differs from ours in goals, buffers and ResNet."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from demotools.config.networks import NetworkSettings
from demotools.config.values import Settings
from demotools.policy.encoders.attention import MultiHeadAttention
from demotools.policy.encoders.base import ObservationEncoder
from demotools.policy.encoders.vision import image_encoder
from demotools.policy.layers import MLP, linear
from demotools.policy.normalizer import EncoderInputs
from demotools.policy.onnx.graph import FLOAT, OnnxGraph
from demotools.spec import BehaviorSpec, SensorKind

_ATTENTION_UNITS = 128
_MIN_SQUARES = 0.01  # An entity whose squares sum to less is padding.


class HyperLayer(nn.Module):
    """A dense layer whose weights are generated from the goal."""

    def __init__(self, inputs: int, units: int, goal_size: int) -> None:
        super().__init__()
        self.mlp, self._shape = MLP(goal_size, units, 2), (inputs, units)
        self.norm = nn.LayerNorm(units, elementwise_affine=False)
        self.weights = linear(units, inputs * units, gain=inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(units))

    def forward(self, features: Tensor, goal: Tensor) -> Tensor:
        weights = self.weights(self.norm(self.mlp(goal))).unflatten(1, self._shape)
        return silu((features[:, None] @ weights)[:, 0] + self.bias)

    def to_onnx(self, graph: OnnxGraph, features: str, goal: str) -> str:
        weights = graph.layer(nn.Sequential(self.mlp, self.norm, self.weights), goal)
        column = graph.reshape(features, self._shape[0], 1)
        products = graph.op("Mul", graph.reshape(weights, *self._shape), column)
        total = graph.op("ReduceSum", products, axes=[1], keepdims=0)
        return graph.swish(graph.op("Add", total, self.bias))


class ResidualSelfAttention(MultiHeadAttention):
    def __init__(self, shapes: Sequence[tuple[int, ...]], context_size: int) -> None:
        units = _ATTENTION_UNITS
        super().__init__(units, score_divisor=units**0.5)
        self.context = MLP(context_size, units, 1) if context_size else None
        self._shapes, self._shared = shapes, units * bool(context_size)
        self.embeddings = nn.ModuleList(linear(self._shared + size, units) for _, size in shapes)
        self.norm = nn.LayerNorm(units, elementwise_affine=False)

    def forward(self, buffers: Sequence[Tensor], context: Tensor) -> Tensor:
        present = torch.cat([rows.square().sum(dim=2) >= _MIN_SQUARES for rows in buffers], 1)
        shared = (self.context(context) if self.context else context)[:, None]
        entities = [
            embed(torch.cat([shared.expand(-1, rows.shape[1], -1), rows], dim=2))
            for embed, rows in zip(self.embeddings, buffers, strict=True)
        ]
        normed, weights = self.norm(silu(torch.cat(entities, dim=1))), present.float()
        mixed = self.norm(normed + self.attend(normed, weights))
        return (mixed * weights[:, :, None]).sum(dim=1) / weights.sum(1, True).clamp_min(1)

    def to_onnx(self, graph: OnnxGraph, buffers: Sequence[str], context: str) -> str:
        op, units, count = graph.op, _ATTENTION_UNITS, sum(rows for rows, _ in self._shapes)
        squares = graph.concat([op("ReduceSum", op("Mul", b, b), axes=[2]) for b in buffers])
        present = op("Sub", 1, op("Cast", op("Less", squares, _MIN_SQUARES), to=FLOAT))
        entities = []
        for embed, name, (rows, size) in zip(self.embeddings, buffers, self._shapes, strict=True):
            assert isinstance(embed, nn.Linear)
            hidden = graph.dense(
                graph.reshape(name, size), embed.weight[:, self._shared :], embed.bias
            )
            entities.append(graph.reshape(hidden, rows, units))
            if self.context:
                shared = graph.dense(graph.layer(self.context, context), embed.weight[:, :units])
                entities[-1] = op("Add", entities[-1], graph.reshape(shared, 1, units))
        normed = graph.layer(self.norm, graph.reshape(graph.swish(graph.concat(entities)), units))
        mixed = op("Add", normed, self.attend_to_onnx(graph, normed, present, count))
        return self.mean_to_onnx(graph, graph.layer(self.norm, mixed), present, count)[0]


class MLAgentsEncoder(ObservationEncoder):
    def __init__(self, settings: Settings, spec: BehaviorSpec, network: NetworkSettings) -> None:
        super().__init__(settings, spec, network)
        units, layers = network.hidden_units, max(network.num_layers, 1)
        vectors, images, buffers = (spec.sensors_of(kind) for kind in SensorKind)
        self.cameras = nn.ModuleList()
        for sensor in images.values():
            cnn = image_encoder(network.vis_encode_type, sensor.shape, units)
            if network.vis_encode_type == "resnet":
                cnn[-1] = nn.ReLU()
            self.cameras.append(cnn)
        sizes = {i: sensor.size for i, sensor in vectors.items()} | dict.fromkeys(images, units)
        ends = dict(zip(sizes, accumulate(sizes.values()), strict=True))
        # Our inputs have all vectors first, and these weights take the sensors in their own order.
        columns = {i: slice(ends[i] - sizes[i], ends[i]) for i in sorted(sizes) if sizes[i]}
        self._columns = list(columns.values())
        is_hyper = network.goal_conditioning_type == "hyper"
        self._goals = [
            c for i, c in columns.items() if is_hyper and spec.observation_specs[i].is_goal
        ]

        size, self.attention, self.hyper = sum(sizes.values()), None, None
        if buffers:
            self.attention = ResidualSelfAttention([each.shape for each in buffers.values()], size)
            size += _ATTENTION_UNITS
        self.mlp, self.output_size = MLP(size, units, layers - bool(self._goals)), units
        if self._goals:
            goal_size = sum(each.stop - each.start for each in self._goals)
            self.hyper = HyperLayer(self.mlp.output_size, units, goal_size)

    def forward(self, inputs: EncoderInputs[Tensor]) -> Tensor:
        seen = (cnn(image) for cnn, image in zip(self.cameras, inputs.images, strict=True))
        joined = torch.cat([inputs.vector, *seen], dim=1)

        def picked(columns: list[slice]) -> Tensor:
            return torch.cat([joined[:, :0], *(joined[:, each] for each in columns)], dim=1)

        encoded = picked(self._columns)
        if self.attention:
            encoded = torch.cat([encoded, self.attention(inputs.buffers, encoded)], dim=1)
        features = self.mlp(encoded)
        return self.hyper(features, picked(self._goals)) if self.hyper else features

    def to_onnx(self, graph: OnnxGraph, inputs: EncoderInputs[str]) -> str:
        joined = graph.concat([inputs.vector, *map(graph.layer, self.cameras, inputs.images)])
        encoded, goal = (
            graph.concat([graph.columns(joined, each) for each in columns])
            for columns in (self._columns, self._goals)
        )
        if self.attention:
            entities = self.attention.to_onnx(graph, inputs.buffers, encoded)
            encoded = graph.concat([encoded, entities])
        features = graph.layer(self.mlp, encoded)
        return self.hyper.to_onnx(graph, features, goal) if self.hyper else features
