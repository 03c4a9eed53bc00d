"""Recordings in the one form that ML-Agents 1.1.0 both loads and labels correctly."""

from pathlib import Path
from typing import Any

from demotools.data.editing.catalog import Catalog, Pair
from demotools.format import transcode
from demotools.format.images import count_pngs
from demotools.format.specs import brain_parameters, empty_observation


def write(catalog: Catalog, output: Path) -> dict[str, Any]:
    spec = catalog.spec.action_spec
    catalog.layout, catalog.channels_first = "same", True
    current = brain_parameters(catalog.behavior, spec).action_spec
    current.action_descriptions.extend(catalog.brain.action_spec.action_descriptions)
    catalog.brain.action_spec.CopyFrom(current)
    properties = [
        empty_observation(each).dimension_properties for each in catalog.spec.observation_specs
    ]

    def modernize(pair: Pair) -> None:
        if pair.HasField("action_info"):
            action = pair.action_info
            continuous, discrete = transcode.action_values(action, spec)
            action.continuous_actions[:], action.discrete_actions[:] = continuous, discrete
            action.ClearField("vector_actions_deprecated")
        if mask := pair.agent_info.action_mask:  # ML-Agents ignores a mask of another length.
            mask[:] = [*mask, *[False] * spec.mask_size][: spec.mask_size]
        for observation, axes in zip(pair.agent_info.observations, properties, strict=True):
            if len(observation.dimension_properties) != len(axes):
                observation.dimension_properties[:] = axes
            if mapping := observation.compressed_channel_mapping:
                mapping.extend([-1] * (3 * count_pngs(observation.compressed_data) - len(mapping)))

    return catalog.write(output, catalog.entries, modernize)
