"""All that is needed, beside a `BehaviorSpec`, to build a policy's network."""

from pydantic import Field

from demotools.config.networks import Component, HistorySteps, NetworkSettings
from demotools.config.values import Count, Settings

DEFAULT_ENCODER = Component(type="default")
DEFAULT_HEAD = Component(type="gaussian")


class PolicyConfig(Settings):
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    encoder: Component = DEFAULT_ENCODER
    action_head: Component = DEFAULT_HEAD
    history: HistorySteps = 0
    ignored_values: list[Count] = Field(default_factory=list)
    sampled_export: bool = True

    @property
    def changes_inputs(self) -> bool:
        """Only cloning can train such a policy."""
        return bool(self.history or self.ignored_values)
