"""Labels for the rows and columns of a policy's weights, where those depend on the agent's spec.

Two policies for different specs label the same value, feature or choice alike, so weights can be
copied from one to the other by label. An axis without labels has the same size in both.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from demotools.policy.cameras import FrozenCameraEncoder, pooled_shape
from demotools.policy.encoders.default import DefaultEncoder
from demotools.policy.heads.chunks import ChunkHead
from demotools.policy.heads.gaussian import GaussianHead
from demotools.policy.heads.keys import KeysHead
from demotools.policy.heads.mixture import MixtureHead
from demotools.policy.mlagents.encoder import MLAgentsEncoder
from demotools.policy.policy import Policy
from demotools.policy.residual import ResidualPolicy
from demotools.spec import SensorKind

Labels = Sequence[Hashable]
_ENCODER = "backbone.encoder."


class Choice(NamedTuple):
    branch: int
    number: int


class Axes(NamedTuple):
    outputs: Labels | None = None  # The first axis.
    inputs: Labels | None = None  # The second.


class SensorLabels(NamedTuple):
    sensor: int  # The index in the later spec.
    places: Sequence[int]  # The indices there of its values, channels or a row's values.

    @property
    def values(self) -> list[Hashable]:
        return [("value", self.sensor, place) for place in self.places]


def _numbered(*name: Hashable, count: int) -> list[Hashable]:
    return [(*name, index) for index in range(count)]


class WeightLabels:
    """`axes` is by name in the `state_dict`. Parts from plugins get no labels."""

    def __init__(self, policy: Policy, sensors: Mapping[int, SensorLabels]) -> None:
        """`sensors` has those of the policy's own that have values, by their index."""
        self._policy, self._sensors = policy, sensors
        self.axes: dict[str, Axes] = {}
        self.modules: dict[Hashable, str] = {}  # The prefixes of those that belong to one sensor.
        self._vectors = {index: sensors[index].values for index in self._of(SensorKind.VECTOR)}
        for place, (index, encoder) in enumerate(policy.cameras.items()):
            self._vectors[index] = self._label_frozen_camera(place, index, encoder)
        self.vector = [label for labels in self._vectors.values() for label in labels]
        for name in ("mean", "variance", "shift", "scale"):
            self.axes[f"normalizer.{name}"] = Axes(self.vector)
        steps = range(policy.history.steps if policy.history else 0)
        self._changes: list[Hashable] = list(product(["change"], steps, self.vector))
        self.axes["history.scale"] = Axes(self._changes)

        self.inputs = [*self.vector, *self._changes]
        self.features = self._label_encoder()
        if memory := policy.backbone.memory:
            self.axes["backbone.memory.lstm.weight_ih_l0"] = Axes(None, self.features)
            self.features = [*self.features, *_numbered("lstm", count=memory.lstm.hidden_size)]

        actions = policy.spec.action_spec
        self._axes = _numbered("axis", count=actions.continuous_size)
        branches = enumerate(actions.discrete_branches)
        self._choices = [Choice(branch, n) for branch, size in branches for n in range(size)]
        self._label_head()
        self._label_residual_actor()

    def _of(self, kind: SensorKind) -> list[int]:
        return list(self._policy.spec.sensors_of(kind))

    def _dense(self, name: str, outputs: Labels | None, inputs: Labels) -> None:
        self.axes[f"{name}.weight"], self.axes[f"{name}.bias"] = (
            Axes(outputs, inputs),
            Axes(outputs),
        )

    def _label_encoder(self) -> list[Hashable]:
        """Returns the labels of its features."""
        policy, encoder = self._policy, self._policy.backbone.encoder
        if type(encoder) not in (DefaultEncoder, MLAgentsEncoder):
            return _numbered("unit", count=encoder.output_size)
        assert isinstance(encoder, DefaultEncoder | MLAgentsEncoder)
        is_default, specs = isinstance(encoder, DefaultEncoder), policy.spec.observation_specs
        parts = dict(self._vectors)
        parts[len(specs)] = self._changes  # To an encoder, history is one more vector sensor.
        images = [index for index in self._of(SensorKind.IMAGE) if index not in parts]
        for place, index in enumerate(images):
            parts[index] = self._label_camera(f"{_ENCODER}cameras.{place}.", index)
        order = list(parts)
        if not is_default:
            in_order = [*policy.cameras.others, *policy.cameras.sensors, len(specs)]
            order = [index for index in in_order if index in parts]
        encoded = [label for index in order for label in parts[index]]
        goals = [label for i in order if i < len(specs) and specs[i].is_goal for label in parts[i]]
        if encoder.attention:
            encoded = encoded + self._label_attention(encoded, is_default)
        for name in ("mlp.layers.0", "mlp.0"):
            self._dense(_ENCODER + name, None, encoded)
        for name in ("goal.mlp.layers.0", "hyper.mlp.layers.0"):
            self._dense(_ENCODER + name, None, goals)

        units = _numbered("unit", count=policy.config.network.hidden_units)
        if not isinstance(encoder, DefaultEncoder):
            return units
        features = units if list(encoder.mlp.parameters()) else encoded
        for name in ("goal.scale", "goal.shift"):
            self._dense(_ENCODER + name, features, units)
        return [*self.inputs, *(("deep", f) for f in features)] if encoder.has_skip else features

    def _label_frozen_camera(
        self, place: int, index: int, encoder: FrozenCameraEncoder
    ) -> list[Hashable]:
        labels, prefix = self._sensors[index], f"cameras.encoders.{place}."
        self._dense(f"{prefix}moments.closeness", None, labels.places)
        if kind := self._policy.cameras.settings[place].cnn:
            shape = pooled_shape(self._policy.spec.observation_shapes[index])
            self._label_channels(f"{prefix}cnn.", kind, shape, labels.places)
        return _numbered("frozen camera", labels.sensor, count=encoder.output_size)

    def _label_camera(self, prefix: str, index: int) -> list[Hashable]:
        labels, network = self._sensors[index], self._policy.config.network
        self.modules["camera", labels.sensor] = prefix
        shape = self._policy.spec.observation_shapes[index]
        self._label_channels(prefix, network.vis_encode_type, shape, labels.places)
        return _numbered("camera", labels.sensor, count=network.hidden_units)

    def _label_channels(
        self, prefix: str, kind: str, shape: tuple[int, ...], channels: Labels
    ) -> None:
        if kind == "fully_connected":
            self._dense(f"{prefix}1", None, list(product(channels, range(shape[1] * shape[2]))))
        else:
            self._dense(f"{prefix}0", None, channels)

    def _label_attention(self, context: Labels, is_default: bool) -> list[Hashable]:
        attention: Any = self._policy.backbone.encoder.attention
        prefix, units = f"{_ENCODER}attention.", attention.mix.out_features
        self._dense(prefix + ("context" if is_default else "context.layers.0"), None, context)
        shared = _numbered("context", count=units * bool(context and not is_default))
        for place, index in enumerate(self._of(SensorKind.BUFFER)):
            labels = self._sensors[index]
            self.modules["buffer", labels.sensor] = f"{prefix}embeddings.{place}."
            self._dense(f"{prefix}embeddings.{place}", None, [*shared, *labels.values])
        return [*_numbered("entities", count=units), *["share of rows"] * is_default]

    def _label_head(self) -> None:
        head, features, axes = self._policy.head, self.features, self._axes
        if type(head) in (GaussianHead, MixtureHead):
            self._dense("head.output", [*axes, *self._choices], features)
            self.axes["head.log_std"] = self.axes["head.cloning_log_std"] = Axes(axes)
            self.axes["head.log_std_weights"] = Axes(features, axes)
        if type(head) is MixtureHead:
            components = range(head.component_logits.out_features)
            self._dense("head.offsets", list(product(components, axes)), features)
            self._dense("head.component_logits", None, features)
        if type(head) in (KeysHead, ChunkHead):
            levels = enumerate(self._policy.config.action_head.options["levels"])
            keys = [("level", axis, n) for axis, values in levels for n in range(len(values or ()))]
            self._dense("head.logits", [*keys, *self._choices], features)
        if type(head) is ChunkHead:
            plan = list(product(range(head.horizon), head.smooth_axes))
            candidates = range(head.candidate_logits.out_features)
            self._dense("head.plans", list(product(candidates, plan)), features)
            self._dense("head.candidate_logits", None, features)
            self.axes["head.linear_weight"] = Axes(plan, features[: head.linear_weight.shape[1]])
            self.axes["head.linear_bias"] = self.axes["head.residual_scale"] = Axes(plan)

    def _label_residual_actor(self) -> None:
        if not isinstance(self._policy, ResidualPolicy):
            return
        residual = self._policy.residual
        features = [("feature", each) for each in self.features if self._policy.shares_features]
        actions = [*self._axes, *self._choices]
        inputs = [*self.inputs, *features, *actions]
        units = _numbered("unit", count=residual.output.in_features)
        self._dense("residual.network.0", None, inputs)
        self._dense("residual.output", actions, units if len(residual.network) else inputs)
        self.axes["residual.log_std"] = self.axes["residual.unit"] = Axes(self._axes)
