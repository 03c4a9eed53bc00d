"""All that is needed, beside a `BehaviorSpec`, to build a policy's network."""

from pydantic import Field

from demotools.config.networks import Component, NetworkSettings
from demotools.config.values import Settings

DEFAULT_ENCODER = Component(type="default")
DEFAULT_HEAD = Component(type="gaussian")


class PolicyConfig(Settings):
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    encoder: Component = DEFAULT_ENCODER
    action_head: Component = DEFAULT_HEAD
