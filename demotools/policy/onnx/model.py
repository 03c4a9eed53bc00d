"""Runs a policy in Unity's ONNX form, whether we exported it or ML-Agents did."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import Message

from demotools.errors import DemotoolsError
from demotools.format.reader import as_floats
from demotools.format.specs import read_action_bounds
from demotools.policy.onnx.runtimes import has_graph_per_runtime, scrambled, scrambled_inputs
from demotools.spec import ActionBuffers, ActionSpec, Array, BehaviorSpec, ObservationSpec

MODEL_VERSION = 3
MAX_MODEL_BYTES = 2**31 - 1
_MAX_INPUT_VALUES = 2**26  # Per agent.
_ONLY_FATAL_LOGS = 4


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _ONLY_FATAL_LOGS
    return options


def require_own_weights(part: Message, label: str) -> None:
    """A model may name other files for its weights, which the user has not named."""
    if isinstance(part, onnx.TensorProto):
        if part.data_location == part.EXTERNAL or part.external_data:
            raise DemotoolsError(
                f"{label} keeps its weights in another file, which is not read. Export it again "
                "with `demotools export`, or save it as one file with `onnx.save`."
            )
        return
    for field, value in part.ListFields():
        for inner in (
            ([value] if isinstance(value, Message) else value) if field.message_type else ()
        ):
            require_own_weights(inner, label)


class OnnxModel:
    def __init__(self, content: bytes, label: str, seed: int = 0) -> None:
        self._label = label
        onnxruntime.set_seed(seed)
        try:
            require_own_weights(onnx.load_model_from_string(content), label)
            self._session = onnxruntime.InferenceSession(
                content, session_options(), ["CPUExecutionProvider"], enable_fallback=False
            )
            self._read_interface()
            may_scramble = has_graph_per_runtime(self.spec)
            self._scrambled = scrambled_inputs(content) if may_scramble else set()
        except DemotoolsError:
            raise
        except Exception as error:  # onnxruntime's errors share no other base.
            raise DemotoolsError(
                f"{label} is damaged, or is no ONNX policy ({str(error).strip()[-200:]}). Use a "
                "model from `demotools export` or from mlagents-learn."
            ) from error

    @staticmethod
    def read(path: Path, seed: int) -> "OnnxModel":
        try:
            if path.stat().st_size > MAX_MODEL_BYTES:
                raise DemotoolsError(f"{path} is past the 2 GB that an .onnx file can hold.")
            content = path.read_bytes()
        except OSError as error:
            raise DemotoolsError(
                f"{path} cannot be read: {error.strerror}. Check its path."
            ) from None
        if content.startswith(b"version https://git-lfs"):
            raise DemotoolsError(f"{path} is a Git LFS pointer. Run `git lfs pull` to fetch it.")
        return OnnxModel(content, str(path), seed)

    @property
    def evidence(self) -> Any:
        """What a clone's verdict rests on, if the model has that."""
        with suppress(ValueError, RecursionError):
            return json.loads(self._session.get_modelmeta().custom_metadata_map.get("evidence", ""))
        return None

    def _read_interface(self) -> None:
        """As Unity does, from one run on zeros."""
        self._inputs = {each.name: each.shape[1:] for each in self._session.get_inputs()}
        outputs = {each.name: each.shape for each in self._session.get_outputs()}
        self._outputs = list(outputs)
        if sum(np.prod(shape, dtype=float) for shape in self._inputs.values()) > _MAX_INPUT_VALUES:
            raise ValueError(f"its inputs have more than {_MAX_INPUT_VALUES:,} values")
        found = self._run({name: np.zeros((1, *shape)) for name, shape in self._inputs.items()})
        if (version := found["version_number"].item()) != MODEL_VERSION:
            raise DemotoolsError(
                f"{self._label} has model version {version:g}, from ML-Agents 0.25 or earlier. "
                f"Only version {MODEL_VERSION} runs here: export it with a later ML-Agents."
            )
        metadata = self._session.get_modelmeta().custom_metadata_map
        count = sum(name.startswith("obs_") for name in self._inputs)
        self.declared_shapes = [tuple(self._inputs[f"obs_{index}"]) for index in range(count)]
        sensors = _sensors(self.declared_shapes, metadata)
        self.samples = metadata.get("samples") != "false"  # In the outputs that Unity reads first.
        continuous, branches = (
            np.ravel(found.get(f"{kind}_action_output_shape", [])).astype(int).tolist()
            for kind in ("continuous", "discrete")
        )
        starts = json.loads(metadata.get("action_starts", "[]"))
        self.spec = BehaviorSpec(sensors, ActionSpec(sum(continuous), tuple(branches), starts))
        bounds = {"action_bounds": json.loads(metadata.get("action_bounds", "null"))}
        self.action_bounds = read_action_bounds(bounds, self.spec.action_spec)
        self.state_size = int(found["memory_size"].item())
        self.has_deterministic_outputs = any(name.startswith("deterministic_") for name in outputs)
        # ML-Agents fixes the batch of a recurrent model at one agent.
        self._takes_one_agent = outputs.get("recurrent_out", [None])[0] == 1

    def run(
        self, observations: Sequence[Array], masks: Array, state: Array, deterministic: bool
    ) -> tuple[ActionBuffers, Array]:
        """The actions, and the state that follows."""
        count = len(masks)
        given = {}
        for index, sensor in enumerate(self.spec.observation_specs):
            rows = as_floats(observations[index]).reshape(count, *self.declared_shapes[index])
            given[f"obs_{index}"] = rows * sensor.game_scale if sensor.is_dimmed else rows
        given |= {name: scrambled(given[name]) for name in self._scrambled}
        given |= {"action_masks": masks, "recurrent_in": state[:, None]}
        parts = [slice(row, row + 1) for row in range(count)] if self._takes_one_agent else [...]
        runs = [self._run({name: given[name][part] for name in self._inputs}) for part in parts]

        def output(name: str, dtype: type) -> Array:
            if name not in self._outputs:
                return np.zeros((count, 0), dtype)
            return np.concatenate([run[name] for run in runs]).reshape(count, -1).astype(dtype)

        prefix = "deterministic_" if deterministic and self.has_deterministic_outputs else ""
        actions = ActionBuffers(
            output(f"{prefix}continuous_actions", np.float32),
            output(f"{prefix}discrete_actions", np.int32),
        )
        return actions, output("recurrent_out", np.float32)

    def _run(self, inputs: dict[str, Array]) -> dict[str, Array]:
        floats = {name: np.ascontiguousarray(rows, np.float32) for name, rows in inputs.items()}
        return dict(zip(self._outputs, self._session.run(None, floats), strict=True))


def _sensors(
    declared_shapes: list[tuple[int, ...]], metadata: Mapping[str, str]
) -> tuple[ObservationSpec, ...]:
    """Only our own models have metadata."""
    names = json.loads(metadata.get("sensor_names", "null")) or [""] * len(declared_shapes)
    shapes = json.loads(metadata.get("sensor_shapes", "null")) or declared_shapes
    dimmed, of_bytes = (
        json.loads(metadata.get(f"{key}_sensors", "[]")) for key in ("dimmed", "byte")
    )
    if list(map(math.prod, shapes)) != list(map(math.prod, declared_shapes)):
        raise ValueError("its metadata does not describe its inputs")
    return tuple(
        ObservationSpec(
            tuple(map(int, shape)), str(name), is_dimmed=index in dimmed, is_bytes=index in of_bytes
        )
        for index, (shape, name) in enumerate(zip(shapes, names, strict=True))
    )
