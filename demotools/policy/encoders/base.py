"""What an encoder must offer."""

from typing import Any, ClassVar

from torch import Tensor, nn

from demotools.config.networks import NetworkSettings
from demotools.config.values import Settings
from demotools.errors import NotExportableError
from demotools.policy.normalizer import EncoderInputs
from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import BehaviorSpec


class ObservationEncoder(nn.Module):
    """Turns one step's sensors into features. A policy and each of its critics have their own."""

    settings_type: ClassVar[type[Settings]] = Settings
    output_size: int

    def __init__(self, settings: Any, spec: BehaviorSpec, network: NetworkSettings) -> None:
        super().__init__()

    def forward(self, inputs: EncoderInputs[Tensor]) -> Tensor:
        """[N, output_size]."""
        raise NotImplementedError

    def to_onnx(self, graph: OnnxGraph, inputs: EncoderInputs[str]) -> str:
        """The same as `forward`, in an ONNX graph."""
        raise NotExportableError(f"the encoder {type(self).__name__} has no `to_onnx`")
