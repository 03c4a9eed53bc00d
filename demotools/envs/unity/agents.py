"""One behavior's agents, from Unity's messages and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from demotools.envs.agent_env import DecisionSteps, Steps, TerminalSteps
from demotools.format.generated import demo_pb2 as pb
from demotools.format.generated.unity_pb2 import UnityRLInputProto
from demotools.format.image_order import order_of_package
from demotools.format.images import decode_frames
from demotools.format.limits import FormatError
from demotools.format.specs import StoredSensor, read_action_spec, read_sensors
from demotools.spec import ActionBuffers, Array, BehaviorSpec, runtime_of_package

Infos = Sequence[pb.AgentInfoProto]


class UnityBehavior:
    def __init__(
        self,
        brain: pb.BrainParametersProto,
        first_agent: pb.AgentInfoProto,
        package: str,
    ) -> None:
        """`package` is the version of com.unity.ml-agents."""
        stored = read_sensors(first_agent, runtime_of_package(package) == "sentis")
        self._sensors = [sensor.in_order(order_of_package(package)) for sensor in stored]
        sensors = tuple(sensor.spec for sensor in self._sensors)
        self.spec = BehaviorSpec(sensors, read_action_spec(brain))

    def steps(self, infos: Infos) -> Steps:
        deciding = [info for info in infos if not info.done]
        masks = np.ones((len(deciding), self.spec.action_spec.mask_size), bool)
        if masks.size:
            free = [False] * masks.shape[1]
            masks = np.logical_not([(info.action_mask[:] + free)[: len(free)] for info in deciding])
        decisions = DecisionSteps(**self._columns(deciding), action_masks=masks)
        if len(deciding) == len(infos):
            return Steps(decisions)
        # An agent can end again before its next decision, in an episode that has no steps.
        ended = list({info.id: info for info in reversed(infos) if info.done}.values())
        truncated = np.array([info.max_step_reached for info in ended])
        return Steps(decisions, TerminalSteps(**self._columns(ended), truncated=truncated))

    def _columns(self, infos: Infos) -> dict[str, Any]:
        seen = [info.observations[:] for info in infos]
        if any(len(sensors) != len(self._sensors) for sensors in seen):
            raise FormatError("the agents of one behavior have different sensors")
        observations = [
            _rows(sensor, [sensors[index] for sensors in seen])
            for index, sensor in enumerate(self._sensors)
        ]
        return {
            "agent_ids": np.array([info.id for info in infos], np.int64),
            "observations": observations,
            "rewards": np.array([info.reward for info in infos], np.float32),
            "group_ids": np.array([info.group_id for info in infos], np.int64),
            "group_rewards": np.array([info.group_reward for info in infos], np.float32),
        }


def _rows(sensor: StoredSensor, messages: list[pb.ObservationProto]) -> Array:
    shape = sensor.spec.shape
    if sensor.is_png:
        return decode_frames([m.compressed_data for m in messages], shape, sensor.channel_mapping)
    if any(len(message.float_data.data) != sensor.spec.size for message in messages):
        raise FormatError(f"an agent's sensor does not have its {sensor.spec.size} values")
    # Packed floats end their message, and are far quicker to take from there than one by one.
    packed = (message.float_data.SerializeToString() for message in messages)
    joined = bytearray().join(each[len(each) - 4 * sensor.spec.size :] for each in packed)
    values = np.frombuffer(joined, "<f4").reshape(len(messages), sensor.spec.size)
    return np.ascontiguousarray(sensor.frames(values))


def write_actions(actions: ActionBuffers, target: UnityRLInputProto.ListAgentActionProto) -> None:
    for continuous, discrete in zip(
        actions.continuous.tolist(), actions.discrete.tolist(), strict=True
    ):
        target.value.add(
            continuous_actions=continuous,
            discrete_actions=discrete,
            vector_actions_deprecated=continuous + discrete,  # All that older packages read.
        )
