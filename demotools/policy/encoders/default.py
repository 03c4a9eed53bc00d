"""From sensors to features: the network under every policy, critic and learned reward."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from demotools.config.behavior import NetworkSettings
from demotools.policy.encoders.attention import EntityAttention
from demotools.policy.encoders.vision import image_encoder
from demotools.policy.layers import MLP, linear
from demotools.policy.memory import Memory, Past
from demotools.spec import BehaviorSpec, SensorKind


class GoalConditioning(nn.Module):
    """A small hypernetwork: from the goal, a scale and a shift for each feature."""

    def __init__(self, columns: list[int], features: int, hidden_units: int) -> None:
        super().__init__()
        self.columns = columns
        self.layers = MLP(len(columns), hidden_units, 1)
        self.scale, self.shift = (linear(hidden_units, features) for _ in range(2))

    def forward(self, features: Tensor, encoded: Tensor) -> Tensor:
        goal = self.layers(encoded[:, self.columns])
        return features * (1 + self.scale(goal)) + self.shift(goal)


class Body(nn.Module):
    """Takes what `Inputs` gives, with `extra_inputs` more columns at the end of its vector."""

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: NetworkSettings,
        *,
        relu: bool = False,
        extra_inputs: int = 0,
    ) -> None:
        super().__init__()
        units = settings.hidden_units
        vectors, images, buffers = (spec.sensors_of(kind).values() for kind in SensorKind)
        self.cameras = nn.ModuleList(
            image_encoder(settings.vis_encode_type, sensor.shape, units) for sensor in images
        )
        parts = [(sensor.size, sensor.is_goal) for sensor in vectors]
        parts += [(extra_inputs, False), *((units, sensor.is_goal) for sensor in images)]
        width, goal_columns = 0, list[int]()
        for size, is_goal in parts:
            goal_columns += range(width, width + size * is_goal)
            width += size

        entity_sizes = [sensor.shape[1] for sensor in buffers]
        self.attention = EntityAttention(entity_sizes, width, units) if buffers else None
        width += self.attention.width if self.attention else 0
        self.layers = MLP(width, units, settings.num_layers, relu)
        self.goal = None
        if goal_columns and settings.goal_conditioning_type == "hyper":
            self.goal = GoalConditioning(goal_columns, self.layers.width, units)
        self.memory = Memory(self.layers.width, settings.memory_size) if settings.memory else None
        self.width = (self.memory or self.layers).width
        self.is_plain = not (images or buffers or self.goal or self.memory)

    def forward(self, inputs: Sequence[Tensor], past: Past | None = None) -> Tensor:
        if self.is_plain:
            return self.layers.forward(inputs[0])
        return self.advance(inputs, past)[0]

    def advance(self, inputs: Sequence[Tensor], past: Past | None) -> tuple[Tensor, Tensor]:
        """The features, and the memories that follow: of width 0 if there is no memory."""
        vector, *others = inputs
        seen = (camera(image) for camera, image in zip(self.cameras, others, strict=False))
        encoded = torch.cat([vector, *seen], dim=1)
        if self.attention:
            entities = self.attention(others[len(self.cameras) :], encoded)
            encoded = torch.cat([encoded, entities], dim=1)
        features = self.layers(encoded)
        if self.goal:
            features = self.goal(features, encoded)
        if self.memory is None:
            return features, features[:, :0]
        assert past is not None
        return self.memory(features, past)
