"""The network under a policy's action head, and under each critic."""

from torch import Tensor, nn

from demotools import plugins
from demotools.config.networks import Component, NetworkSettings
from demotools.policy.encoders.base import ObservationEncoder
from demotools.policy.normalizer import EncoderInputs
from demotools.policy.onnx.graph import OnnxGraph
from demotools.policy.recurrent import LSTMMemory, RecurrentState
from demotools.policy.registry import look_up
from demotools.spec import BehaviorSpec


class Backbone(nn.Module):
    """An encoder, followed by an LSTM if `network` has memory."""

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings, encoder: Component) -> None:
        super().__init__()
        encoder_type, settings = look_up(plugins.ENCODERS, encoder)
        self.encoder: ObservationEncoder = encoder_type(settings, spec, network)
        self.output_size, self.memory = self.encoder.output_size, None
        if network.memory:
            self.memory = LSTMMemory(self.output_size, network.memory_size)
            self.output_size = self.memory.output_size

    def forward(
        self, inputs: EncoderInputs[Tensor], recurrent: RecurrentState | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The features, and the LSTM's next state if there is one."""
        features = self.encoder(inputs)
        return self.memory(features, recurrent) if self.memory else (features, None)

    def to_onnx(self, graph: OnnxGraph, inputs: EncoderInputs[str], state: str) -> tuple[str, str]:
        features = self.encoder.to_onnx(graph, inputs)
        return self.memory.to_onnx(graph, features, state) if self.memory else (features, "")
