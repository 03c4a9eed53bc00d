"""Encoders and action heads by name. A policy file holds only their names and options."""

from collections.abc import Mapping
from typing import Any

from demotools import plugins
from demotools.config.loading import validated
from demotools.config.networks import Component
from demotools.config.values import Settings
from demotools.errors import DemotoolsError
from demotools.policy.encoders.base import ObservationEncoder
from demotools.policy.heads.base import ActionHead

_KINDS = {plugins.ENCODERS: "encoder", plugins.ACTION_HEADS: "action_head"}

EncoderChoice = type[ObservationEncoder] | str | Mapping[str, Any]


def register_encoder(name: str, encoder: type[ObservationEncoder]) -> None:
    """Make an encoder known to configs and policy files in this process, and in its workers.

    Args:
        name: Its name in `policy.encoder`.
        encoder: A subclass of `ObservationEncoder`.
    """
    plugins.register(plugins.ENCODERS, name, encoder)


def register_action_head(name: str, head: type[ActionHead]) -> None:
    """Make a head known to configs and policy files in this process, and in its workers.

    Args:
        name: Its name in `policy.action_head`.
        head: A subclass of `ActionHead`.
    """
    plugins.register(plugins.ACTION_HEADS, name, head)


def chosen_encoder(encoder: EncoderChoice) -> Component:
    """From what `policy.encoder` takes, or a class, which is registered under its own name."""
    if isinstance(encoder, type) and issubclass(encoder, ObservationEncoder):
        register_encoder(encoder.__name__, encoder)
        return Component(type=encoder.__name__)
    if not isinstance(encoder, str | Mapping):
        raise DemotoolsError(
            "encoder must be a subclass of demotools.ObservationEncoder, or the name of one. Pass "
            "the class itself: the policy and each critic build their own."
        )
    return validated(Component, encoder, "encoder")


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
