"""One agent's steps as records, with each action in the record after its observation."""

from collections.abc import Sequence

import numpy as np

from demotools.episode import Ending
from demotools.format.generated import demo_pb2 as pb
from demotools.format.images import encode_frame
from demotools.format.specs import empty_observation, state_order
from demotools.spec import Array, BehaviorSpec


class RecordBuilder:
    def __init__(self, spec: BehaviorSpec) -> None:
        self._no_action = spec.action_spec.empty_action(1)
        self._template = pb.AgentInfoActionPairProto()
        self._template.agent_info.observations.extend(
            map(empty_observation, spec.observation_specs)
        )

    def first(
        self, observations: Sequence[Array], mask: Array | None
    ) -> pb.AgentInfoActionPairProto:
        """An episode's first record, whose action is a placeholder."""
        continuous, discrete = self._no_action.continuous[0], self._no_action.discrete[0]
        return self.after(continuous, discrete, 0.0, observations, mask)

    def after(
        self,
        continuous: Array,
        discrete: Array,
        reward: float,
        observations: Sequence[Array],
        mask: Array | None,
        group_reward: float = 0.0,
    ) -> pb.AgentInfoActionPairProto:
        """The record of what an action led to. uint8 observations are stored as PNG."""
        pair = pb.AgentInfoActionPairProto()
        pair.CopyFrom(self._template)
        pair.action_info.continuous_actions.extend(continuous.tolist())
        pair.action_info.discrete_actions.extend(discrete.tolist())
        info = pair.agent_info
        info.reward, info.group_reward = reward, group_reward
        if mask is not None and not mask.all():
            info.action_mask.extend((~mask).tolist())
        for message, values in zip(info.observations, observations, strict=True):
            if values.dtype == np.uint8:
                message.compression_type = pb.PNG
                message.compressed_data, mapping = encode_frame(values)
                message.compressed_channel_mapping.extend(mapping)
            else:
                message.float_data.data.extend(values.ravel().tolist())
                if values.ndim == 3:
                    state_order(message, "chw")
        return pair


def mark_ending(pair: pb.AgentInfoActionPairProto, ending: Ending) -> None:
    """Make `pair` an episode's last record. To other readers, unfinished reads as truncated."""
    pair.agent_info.done = True
    pair.agent_info.max_step_reached = ending is not Ending.TERMINATED
    pair.agent_info.unfinished = ending is Ending.UNFINISHED
