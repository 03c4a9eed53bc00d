"""What the assessment needs of recordings. It is small, so a folder is read a file at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from demotools.data.assessment.states import sampled_steps, state_sizes, states_at
from demotools.data.demonstrations import Demonstrations
from demotools.data.idle import frozen_steps
from demotools.data.loading import concatenate
from demotools.episode import ActedBy
from demotools.errors import DemotoolsError
from demotools.spec import Array

_MAX_STATES = 6000


@dataclass(frozen=True)
class Digest:
    demos: Demonstrations  # Without observations.
    is_frozen: Array  # Per step: idle, and no sensor changes.
    sampled: Array  # The steps that have a row in `states`.
    states: Array
    checksums: Array  # Per episode.

    @staticmethod
    def of(demos: Demonstrations) -> "Digest":
        is_frozen = frozen_steps(demos)
        sampled = sampled_steps(demos.spec, demos.steps, _MAX_STATES)
        try:
            checksums = demos.checksums
            states = states_at(demos, sampled)
            is_taught = demos.acted_by[sampled] != ActedBy.AGENT
            sampled, states = sampled[is_taught], states[is_taught]
        except DemotoolsError:  # A damaged frame, which the checks report.
            checksums = np.random.default_rng(demos.steps).integers(2**32, 2**62, len(demos))
            sampled, states = sampled[:0], np.zeros((0, sum(state_sizes(demos.spec))), np.float32)
        return Digest(replace(demos, observations=()), is_frozen, sampled, states, checksums)

    @staticmethod
    def joined(parts: Sequence["Digest"]) -> "Digest":
        demos = concatenate([part.demos for part in parts])
        firsts = np.cumsum([0, *(part.demos.steps for part in parts[:-1])])
        sampled = np.concatenate(
            [first + part.sampled for first, part in zip(firsts, parts, strict=True)]
        )
        states = np.concatenate([part.states for part in parts])
        kept = sampled_steps(demos.spec, len(sampled), _MAX_STATES) if len(sampled) else sampled
        is_frozen = np.concatenate([part.is_frozen for part in parts])
        checksums = np.concatenate([part.checksums for part in parts])
        return Digest(demos, is_frozen, sampled[kept], states[kept], checksums)
