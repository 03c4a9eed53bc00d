"""The Unity Editor or a player, as an AgentEnv. It connects at the first reset."""

import logging
import math
import time
from collections.abc import Mapping
from typing import Any

from google.protobuf.message import DecodeError

from demotools import __version__
from demotools.envs.agent_env import AgentEnv, Stat, Steps
from demotools.envs.parameters import Distribution
from demotools.envs.unity import channels
from demotools.envs.unity.agents import UnityBehavior, write_actions
from demotools.envs.unity.cameras import BlankCameraCheck
from demotools.envs.unity.link import GOES_ON, Link
from demotools.envs.unity.options import UnityOptions
from demotools.envs.unity.player import Player
from demotools.errors import DemotoolsError, EditorStoppedError, EnvironmentLostError, Stopped
from demotools.format.generated import unity_pb2 as pb
from demotools.format.limits import FormatError
from demotools.interrupts import stop_event
from demotools.spec import ActionBuffers

logger = logging.getLogger(__name__)

COMMUNICATION_VERSION = "1.5.0"
_POLL_SECONDS = 0.1
_CAPABILITIES = pb.UnityRLCapabilitiesProto(
    baseRLCapabilities=True,
    concatenatedPngObservations=True,
    compressedChannelMapping=True,
    hybridActions=True,
    variableLengthObservation=True,
    multiAgentGroups=True,
)


class UnityEnv(AgentEnv):
    has_own_window = True

    def __init__(self, options: UnityOptions, worker: int = 0) -> None:
        self._options, self._worker = options, worker
        self._label = f"The player {options.player}" if options.player else "The Unity Editor"
        self.behavior_specs = {}
        self._behaviors: dict[str, UnityBehavior] = {}
        self._cameras: dict[str, BlankCameraCheck] = {}
        self._brains: dict[str, Any] = {}
        self._side_messages = channels.engine_messages(options)
        self._stats: list[Stat] = []
        self._has_connected = self._is_answering = False
        self._package = ""
        self._player: Player | None = None
        self._link = Link(options.listen, options.port(worker))

    def reset(self, seed: int | None = None) -> Mapping[str, Steps]:
        if not self._has_connected:
            first = self._options.seed
            self._shake_hands((seed or 0) if first is None else first + self._worker)
        message = pb.UnityMessageProto()
        message.unity_input.rl_input.command = pb.RESET
        return self._exchange(message)

    def step(self, actions: Mapping[str, ActionBuffers]) -> Mapping[str, Steps]:
        message = pb.UnityMessageProto()
        for behavior, buffers in actions.items():
            write_actions(buffers, message.unity_input.rl_input.agent_actions[behavior])
        return self._exchange(message)

    def _shake_hands(self, seed: int) -> None:
        if self._options.player:
            self._player = Player(self._options, self._worker)
        else:
            logger.info(f"Listening on port {self._options.port(0)}. Press Play in the Editor.")
        hello = self._receive_hello()
        message = pb.UnityMessageProto()
        message.unity_input.rl_initialization_input.CopyFrom(
            pb.UnityRLInitializationInputProto(
                seed=seed % 2**31,
                communication_version=COMMUNICATION_VERSION,
                package_version=__version__,
                capabilities=_CAPABILITIES,
                num_areas=self._options.num_areas,
            )
        )
        self._link.answer(message)  # Whatever its version, so that Unity can report that too.
        if hello.communication_version.split(".")[0] != COMMUNICATION_VERSION.split(".")[0]:
            raise DemotoolsError(
                f"{self._label} speaks communication version {hello.communication_version} "
                "(package "
                f"{hello.package_version}), and demotools speaks {COMMUNICATION_VERSION}. Use a "
                "com.unity.ml-agents package from 1.0 to 4.x."
            )
        self._package = hello.package_version
        if self._package.startswith(("0.", "1.")) and not self._worker:
            logger.warning(
                f"{self._label} has ML-Agents' package {self._package}, which can train but cannot "
                "load the model. Upgrade com.unity.ml-agents to 2.0 or later to use it."
            )
        self._receive()  # An empty call, which waits for our first command.
        self._has_connected = True
        self._brains |= {brain.brain_name: brain for brain in hello.brain_parameters}

    def _receive_hello(self) -> pb.UnityRLInitializationOutputProto:
        while True:
            message = self._next_message()
            hello = message.unity_output.rl_initialization_output
            if self._player or hello.communication_version:
                return self._output_of(message).rl_initialization_output
            # An Editor that an earlier trainer left paused, which cannot join this one.
            self._link.dismiss()
            if message.header.status == GOES_ON:
                logger.warning(f"{self._label} was still in an earlier run. Press Play again.")

    def _exchange(self, message: pb.UnityMessageProto) -> Mapping[str, Steps]:
        message.unity_input.rl_input.side_channel, self._side_messages = self._side_messages, b""
        if not self._link.answer(message):
            raise self._loss("closed its connection")
        output = self._receive()
        if output.rl_initialization_output.communication_version:
            raise self._loss("began anew without saying that it had stopped")
        for brain in output.rl_initialization_output.brain_parameters:
            self._brains[brain.brain_name] = brain
        try:
            self._stats += channels.read_stats(output.rl_output.side_channel)
            infos = output.rl_output.agentInfos
            # Sorted, since a map's order changes from run to run.
            return {
                name: self._steps(name, infos[name].value)
                for name in sorted(infos)
                if infos[name].value
            }
        except FormatError as error:
            raise DemotoolsError(
                f"{self._label} sent what cannot be used: {error}. Check the agents' Behavior "
                "Parameters and sensors."
            ) from None

    def _steps(self, name: str, infos: Any) -> Steps:
        if name not in self._behaviors:
            if name not in self._brains:
                raise FormatError(f"the behavior '{name}' came without its parameters")
            self._behaviors[name] = UnityBehavior(self._brains[name], infos[0], self._package)
            spec = self.behavior_specs[name] = self._behaviors[name].spec
            has_graphics = self._options.has_graphics(self._worker)
            self._cameras[name] = BlankCameraCheck(spec, self._label, has_graphics)
        steps = self._behaviors[name].steps(infos[:])
        self._cameras[name].see(steps.decisions.observations)
        return steps

    def _receive(self) -> pb.UnityOutputProto:
        return self._output_of(self._next_message())

    def _next_message(self) -> pb.UnityMessageProto:
        self._is_answering = False
        deadline = time.monotonic() + self._options.timeout_wait
        while (request := self._link.receive(_POLL_SECONDS)) is None:
            if stop_event().is_set():
                raise Stopped
            if fate := self._player and self._player.fate():
                raise self._loss(fate)
            if time.monotonic() > deadline:
                if self._player or not self._has_connected:
                    raise self._silence()
                deadline = math.inf  # A person may pause the Editor for any time.
                self._warn_of_pause()
        try:
            message = pb.UnityMessageProto.FromString(request)
        except DecodeError:
            raise self._loss("sent a message that is not ML-Agents'") from None
        self._is_answering = True
        return message

    def _output_of(self, message: pb.UnityMessageProto) -> pb.UnityOutputProto:
        if message.header.status != GOES_ON:
            raise self._loss("was stopped")
        return message.unity_output

    def _warn_of_pause(self) -> None:
        other_cause = " If it is not, it needs an agent whose Behavior Type is Default."
        logger.warning(
            f"{self._label} has been silent for {self._options.timeout_wait:g} s, so it seems to "
            f"be paused.{other_cause * (not self._behaviors)} The run goes on when the Editor "
            "does, and Ctrl-C saves and ends it."
        )

    def _silence(self) -> Exception:
        wait = f"{self._options.timeout_wait:g} s"
        if self._behaviors:
            return self._loss(f"has not answered for {wait} (--timeout-wait)")
        what = "had no agent ask for a decision" if self._has_connected else "did not connect"
        return DemotoolsError(
            f"{self._label} {what} on port {self._options.port(self._worker)} within {wait}. Its "
            "scene must be playing, and have an agent whose Behavior Type is Default. If it starts "
            f"slowly, raise --timeout-wait.{self._log_hint}"
        )

    def _loss(self, what: str) -> Exception:
        if not self._player:
            kind = EditorStoppedError if self._options.listens_again else Stopped
            return kind(f"{self._label} {what}.")
        if self._has_connected:
            return EnvironmentLostError(f"{self._label} {what}.{self._log_hint}")
        return DemotoolsError(
            f"{self._label} {what} before it connected. Check that it is a build for this system, "
            f"and on a machine without a display pass --no-graphics.{self._log_hint}"
        )

    @property
    def _log_hint(self) -> str:
        return f" Its log is {self._player.log}." if self._player and self._player.log else ""

    def provenance(self, behavior: str) -> dict[str, Any]:
        return {"unity_package": self._package}

    def set_parameters(self, changed: Mapping[str, Distribution]) -> None:
        self._side_messages += b"".join(map(channels.parameter_message, changed, changed.values()))

    def take_stats(self) -> list[Stat]:
        stats, self._stats = self._stats, []
        return stats

    def close(self) -> None:
        try:
            self._link.close()
        finally:
            if self._player:
                self._player.close(was_told_to_quit=self._is_answering)
