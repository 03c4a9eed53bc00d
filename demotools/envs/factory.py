"""From what a user names as ENV to an environment, here or in a worker."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from demotools.envs.agent_env import AgentEnv
from demotools.envs.gym_env import GymAgentEnv
from demotools.envs.importing import import_user_module, is_user_module
from demotools.envs.unity.options import FLAGS, UnityOptions
from demotools.envs.unity.player import PLAYER_SUFFIXES, find_player
from demotools.envs.zoo_env import ZooAgentEnv, is_pettingzoo
from demotools.errors import DemotoolsError
from demotools.extras import needing_extra
from demotools.file_kinds import other_kind

logger = logging.getLogger(__name__)

# A name or path, a function that makes an environment, or one environment.
EnvSource = Any

EDITOR = "editor"


@dataclass(frozen=True)
class EnvFactory:
    source: EnvSource
    copies: int = 1
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    unity: UnityOptions | None = None  # Set if it is the Editor or a player.
    in_teams: bool = False  # For self-play.
    rendered: bool = False  # Asks it for pictures, if it can give them.

    @staticmethod
    def of(
        source: EnvSource,
        agents: int | None = None,
        kwargs: Mapping[str, Any] | None = None,
        default_agents: int = 1,
    ) -> "EnvFactory":
        if agents is not None and agents < 1:
            raise DemotoolsError(f"There must be at least one agent, not {agents}.")
        if isinstance(source, str | PathLike):
            source = str(source)
            if source.lower() == EDITOR or (player := _player_named(source)):
                if (agents or 1) > 1 or kwargs:
                    raise DemotoolsError(
                        f"'{source}' is Unity, where the scene has the agents. In place of "
                        "--agents and --env-kwargs, use --num-areas, --num-envs and --env-args."
                    )
                is_editor = source.lower() == EDITOR
                return EnvFactory(source, unity=UnityOptions(None if is_editor else player))
            # By its spec, since a worker lacks what this program has registered.
            source = gym.registry.get(source, source)
        elif not callable(source):
            if isinstance(source, gym.vector.VectorEnv) or (agents or 1) > 1 or kwargs:
                raise DemotoolsError(
                    "For several agents or for env_kwargs, pass an id or a function that makes one "
                    "environment, not an environment that is already made."
                )
            default_agents = 1
        return EnvFactory(source, agents or default_agents, dict(kwargs or {}))

    def with_unity(self, **options: Any) -> "EnvFactory":
        return replace(self, unity=replace(self.unity, **options)) if self.unity else self

    def with_flags(self, flags: Mapping[str, Any] | None) -> "EnvFactory":
        """Apply the `unity` argument of a public function."""
        given = {name: value for name, value in (flags or {}).items() if value is not None}
        if unknown := given.keys() - set(FLAGS):
            raise DemotoolsError(f"unity has no '{min(unknown)}'. It takes {', '.join(FLAGS)}.")
        if given and not self.unity:
            logger.warning(
                "The environment is not Unity, so these have no effect: %s.", ", ".join(given)
            )
        return self.with_unity(**given)

    @property
    def is_borrowed(self) -> bool:
        """It is the caller's own object, so it cannot be copied and is not ours to close."""
        return not (isinstance(self.source, str | EnvSpec) or callable(self.source))

    @property
    def is_importable(self) -> bool:
        """It is Python, and another process makes the same from its name and plain arguments."""
        name = self.source.entry_point if isinstance(self.source, EnvSpec) else self.source
        kwargs = {**getattr(self.source, "kwargs", {}), **self.kwargs}
        is_named = isinstance(name, str) and not name.startswith("__main__")
        return is_named and not self.unity and all(map(_is_plain, kwargs.values()))

    def require_repeatable(self) -> None:
        """Raise unless each of several workers can have its own."""
        if self.unity and not self.unity.player:
            raise DemotoolsError("The Editor is one environment. For workers, build a player.")
        if self.is_borrowed:
            raise DemotoolsError("For workers, pass an id or a function that makes an environment.")

    def open(self, worker: int = 0) -> AgentEnv:
        if self.unity:
            with needing_extra("unity", "The link to Unity"):
                from demotools.envs.unity.env import UnityEnv
            return UnityEnv(self.unity, worker)
        if isinstance(self.source, AgentEnv):
            return self.source
        first = self.source if self.is_borrowed else self._make_first()
        if isinstance(first, AgentEnv):
            return first
        if isinstance(first, gym.vector.VectorEnv) or not hasattr(first, "step"):
            is_vector = isinstance(first, gym.vector.VectorEnv)
            what = "makes a vector environment" if is_vector else f"gave a {type(first).__name__}"
            raise DemotoolsError(
                f"What was named as the environment {what}. It should make one single "
                "environment; --agents sets the number of copies."
            )
        envs = [first, *(self._make() for _ in range(self.copies - 1))]
        if is_pettingzoo(first):
            return ZooAgentEnv(envs, self.in_teams, self.is_borrowed)
        return GymAgentEnv(envs, self.is_borrowed)

    def _make_first(self) -> Any:
        if not self.rendered:
            return self._make()
        rendering = replace(self, kwargs={**self.kwargs, "render_mode": "rgb_array"})
        try:
            with warnings.catch_warnings(action="ignore"):
                return rendering._make()
        except (TypeError, DemotoolsError) as error:
            # A signature cannot tell, since makers pass **kwargs on. Its camera may do instead.
            if not re.search("render.mode|rgb_array|takes no arguments", str(error)):
                raise
        return self._make()

    def _make(self) -> Any:
        if callable(self.source):
            return self.source(**self.kwargs)
        name = self.source.id if isinstance(self.source, EnvSpec) else self.source
        try:
            if isinstance(self.source, str) and (maker := _maker_named(name)):
                return maker(**self.kwargs)
            if isinstance(self.source, EnvSpec):
                gym.registry.setdefault(name, self.source)
            return gym.make(name.rpartition(":")[2], disable_env_checker=True, **self.kwargs)
        except DemotoolsError:
            raise
        except (gym.error.DependencyNotInstalled, ImportError) as error:
            raise DemotoolsError(f"The environment '{name}' lacks a package: {error}") from error
        except Exception as error:
            raise DemotoolsError(
                f"The environment '{name}' could not be made: {str(error).rstrip('.')}. Give a "
                "Gymnasium id (`module:Id` if your module registers it), a PettingZoo module, a "
                "Unity player's path or `editor`, and check --env-kwargs."
            ) from error


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | Path | None)


def _player_named(name: str) -> Path | None:
    if name in gym.registry:
        return None
    if Path(name).is_file() and (advice := other_kind(Path(name), "an environment")):
        raise DemotoolsError(advice)
    path = name.replace("\\", "/")
    player = find_player(Path(path))
    is_path = path.rstrip("/").lower().endswith(PLAYER_SUFFIXES) or re.match(r"(\w:|\.*)/", path)
    if is_path and not player:
        raise DemotoolsError(
            f"There is no Unity player at {name}. Give the path of a build for this system, with "
            "or without its extension."
        )
    return player


def _maker_named(name: str) -> Callable[..., Any] | None:
    """For `module:function`, and PettingZoo's modules and ids. None for a Gymnasium id."""
    module_name, _, last = name.rpartition(":")
    if not module_name:
        is_module = re.fullmatch(r"\w+(\.\w+)+", name) or is_user_module(name)
        return getattr(import_user_module(name), "parallel_env", None) if is_module else None
    module = import_user_module(module_name)
    zoo = sys.modules.get("pettingzoo")
    if zoo and last in getattr(zoo, "parallel_registry", ()):
        return partial(zoo.make, "parallel", last)
    if not last.isidentifier() or any(spec.name == last for spec in gym.registry.values()):
        return None
    found: Any = getattr(module, last, None) or import_user_module(f"{module_name}.{last}")
    return getattr(found, "parallel_env", found)
