"""The encoder that `network_settings` describes."""

from itertools import accumulate, pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from demotools.config.networks import NetworkSettings
from demotools.config.values import Settings
from demotools.policy.encoders.attention import EntityAttention
from demotools.policy.encoders.base import ObservationEncoder
from demotools.policy.encoders.vision import image_encoder
from demotools.policy.layers import MLP, Activation, ResidualMLP, linear
from demotools.policy.normalizer import EncoderInputs
from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import BehaviorSpec, SensorKind


class DefaultEncoderSettings(Settings):
    activation: Activation = "swish"
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    residual: bool = False  # `num_layers` then counts residual blocks.
    skip_connection: bool = False  # The features begin with the input vector.


class GoalConditioning(nn.Module):
    """FiLM: from the goal, a scale and a shift for each feature."""

    def __init__(self, goal_columns: list[slice], features: int, hidden_units: int) -> None:
        super().__init__()
        self.goal_columns = goal_columns
        self.mlp = MLP(sum(each.stop - each.start for each in goal_columns), hidden_units, 1)
        self.scale, self.shift = (linear(hidden_units, features) for _ in range(2))

    def forward(self, features: Tensor, encoded: Tensor) -> Tensor:
        goal = self.mlp(torch.cat([encoded[:, each] for each in self.goal_columns], dim=1))
        return features * (1 + self.scale(goal)) + self.shift(goal)

    def to_onnx(self, graph: OnnxGraph, features: str, encoded: str) -> str:
        goal = graph.concat([graph.columns(encoded, each) for each in self.goal_columns])
        goal = graph.layer(self.mlp, goal)
        scaled = graph.op("Mul", features, graph.op("Add", graph.layer(self.scale, goal), 1))
        return graph.op("Add", scaled, graph.layer(self.shift, goal))


class DefaultEncoder(ObservationEncoder):
    """A CNN for each camera and attention over buffers, then an MLP, then goal conditioning."""

    settings_type = DefaultEncoderSettings

    def __init__(
        self, settings: DefaultEncoderSettings, spec: BehaviorSpec, network: NetworkSettings
    ) -> None:
        super().__init__(settings, spec, network)
        units = network.hidden_units
        vectors, images, buffers = (list(spec.sensors_of(kind).values()) for kind in SensorKind)
        self.cameras = nn.ModuleList(
            image_encoder(network.vis_encode_type, sensor.shape, units) for sensor in images
        )
        sizes = [sensor.size for sensor in vectors] + [units] * len(images)
        columns = zip(vectors + images, pairwise(accumulate(sizes, initial=0)), strict=True)
        goal_columns = [slice(*ends) for sensor, ends in columns if sensor.is_goal]

        size, self.attention = sum(sizes), None
        if buffers:
            self.attention = EntityAttention([sensor.shape for sensor in buffers], size, units)
            size += self.attention.output_size
        mlp_type = ResidualMLP if settings.residual else MLP
        self.mlp = mlp_type(size, units, network.num_layers, settings.activation, settings.dropout)
        self.output_size, self.goal = self.mlp.output_size, None
        if goal_columns and network.goal_conditioning_type == "hyper":
            self.goal = GoalConditioning(goal_columns, self.output_size, units)
        self.has_skip = settings.skip_connection
        self.output_size += spec.vector_size * self.has_skip

    def forward(self, inputs: EncoderInputs[Tensor]) -> Tensor:
        encoded = inputs.vector
        if inputs.images:
            seen = (cnn(image) for cnn, image in zip(self.cameras, inputs.images, strict=True))
            encoded = torch.cat([encoded, *seen], dim=1)
        if self.attention:
            encoded = torch.cat([encoded, self.attention(inputs.buffers, encoded)], dim=1)
        features = self.mlp(encoded)
        features = self.goal(features, encoded) if self.goal else features
        return torch.cat([inputs.vector, features], dim=1) if self.has_skip else features

    def to_onnx(self, graph: OnnxGraph, inputs: EncoderInputs[str]) -> str:
        encoded = graph.concat([inputs.vector, *map(graph.layer, self.cameras, inputs.images)])
        if self.attention:
            entities = self.attention.to_onnx(graph, inputs.buffers, encoded)
            encoded = graph.concat([encoded, entities])
        features = graph.layer(self.mlp, encoded)
        features = self.goal.to_onnx(graph, features, encoded) if self.goal else features
        return graph.concat([inputs.vector, features]) if self.has_skip else features
