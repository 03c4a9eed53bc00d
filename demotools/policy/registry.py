"""Encoders and action heads by name. A policy file holds only their names and options."""

from typing import Any

from demotools import plugins
from demotools.config.loading import validated
from demotools.config.networks import Component
from demotools.config.values import Settings
from demotools.errors import DemotoolsError
from demotools.policy.encoders.base import ObservationEncoder
from demotools.policy.heads.base import ActionHead

_KINDS = {plugins.ENCODERS: "encoder", plugins.ACTION_HEADS: "action_head"}


def register_encoder(name: str, encoder: type[ObservationEncoder]) -> None:
    """Make `encoder` known to configs and policy files in this process, and in its workers."""
    plugins.register(plugins.ENCODERS, name, encoder)


def register_action_head(name: str, head: type[ActionHead]) -> None:
    """Make `head` known to configs and policy files in this process, and in its workers."""
    plugins.register(plugins.ACTION_HEADS, name, head)


def look_up(group: str, component: Component) -> tuple[Any, Settings]:
    """The component's class, and its checked settings."""
    kind, known = _KINDS[group], plugins.names(group)
    if component.type not in known:
        raise DemotoolsError(
            f"The {kind} '{component.type}' is unknown; there are {', '.join(known)}. Install the "
            f"package that has it, or call demotools.register_{kind} first."
        )
    found = plugins.load_plugin(group, component.type)
    return found, validated(found.settings_type, component.options, f"policy.{kind}")


def with_defaults(group: str, component: Component) -> Component:
    """With every option spelled out, so that a later change of a default spares saved policies."""
    return component.with_options(**look_up(group, component)[1].model_dump(mode="json"))
