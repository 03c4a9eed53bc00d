"""Stands in for a Unity player: a process that calls the trainer over gRPC, as Unity's C# does.

Its agents play the hybrid 1-D task, with a third key that is always masked.
`benchmarks/player_speed.py` trains it with the real `mlagents-learn`.
"""

import argparse
import io
import json
import os
import random
import shlex
import struct
import subprocess
import sys
import time
import uuid
from pathlib import Path

import grpc
import numpy as np
from PIL import Image

from demotools.envs.tasks.goal import Goal1D
from demotools.format.generated import demo_pb2 as agents_pb
from demotools.format.generated import unity_pb2 as pb

ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
TIME_LIMIT = 30


def build(path, *arguments):
    """Write an executable that starts this player."""
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    words = [sys.executable, __file__, *map(str, arguments)]
    if sys.platform == "win32":
        path = path.with_suffix(".bat")
        path.write_text(f"@{subprocess.list2cmdline(words)} %*\n")
        return path
    path.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    path.chmod(0o755)
    return path


def parse():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--mlagents-port", type=int, default=5004)
    parser.add_argument("--agents", type=int, default=16, help="per area")
    parser.add_argument("--teams", type=int, default=1)
    parser.add_argument("--camera", choices=["hwc", "chw", "hwc-floats", "floats"])
    parser.add_argument("--camera-name", default="")
    parser.add_argument("--blank", type=int, help="the only color of the camera")
    parser.add_argument("--size", type=int, default=20, help="of the camera")
    parser.add_argument("--extras", nargs="*", choices=["goal", "buffer"], default=[])
    parser.add_argument("--dungeon", action="store_true", help="pairs play toys.Dungeon instead")
    parser.add_argument("--gym", help="agents play this Gymnasium task instead")
    parser.add_argument("--unpaid", action="store_true", help="it then gives no reward")
    parser.add_argument("--sparse-memory", action="store_true", help="a brief cue, and far ends")
    parser.add_argument("--step-ms", type=float, default=0, help="that the game's engine takes")
    parser.add_argument("--package", default="3.0.0")
    parser.add_argument("--crowd", action="store_true", help="agents skip, leave and come late")
    parser.add_argument("--version", default="1.5.0")
    parser.add_argument("--stop-after", type=int, help="steps, as the Editor's Play button does")
    parser.add_argument("--pause-after", type=int, help="steps, until the file `go` exists")
    parser.add_argument("--hang-after", type=int, help="steps; 0 never connects")
    parser.add_argument("--reports", type=Path, help="a folder for what the trainer has told us")
    return parser.parse_known_args()[0]


class Agent:
    def __init__(self, number, behavior, options, rng):
        self.number, self.behavior, self.camera = number, behavior, options.camera
        self.task = Goal1D(cameras=int(bool(self.camera)), size=options.size)
        self.task._memory = options.sparse_memory  # With the short stride of the plain task.
        self.extras, self.options = options.extras, options
        self.task.reset(seed=rng.randrange(2**31))
        self.begin()

    def begin(self):
        self.seen, self.reward, self.steps, self.is_over = self.task.reset()[0], 0.0, 0, False

    def act(self, action):
        (key,) = action.discrete_actions
        assert key in (0, 1) and abs(action.continuous_actions[0]) <= 1, "a forbidden action"
        self.seen, self.reward, self.is_over, *_ = self.task.step(
            (action.continuous_actions, [key])
        )
        self.steps += 1

    def tell(self, output, done=False):
        info = output.agentInfos[self.behavior].value.add(id=self.number, done=done)
        info.reward = self.reward
        if self.behavior.startswith("Late"):  # Paid as a group, which is the same to PPO and SAC.
            info.reward, info.group_reward = 0, self.reward
        info.max_step_reached = done and not self.is_over
        info.action_mask.extend([False, False, True])
        if "goal" in self.extras:
            sensor = info.observations.add(shape=[2], dimension_properties=[1], name="goal")
            sensor.observation_type = agents_pb.GOAL_SIGNAL
            sensor.float_data.data.extend([self.task._goal, 1])
        if "buffer" in self.extras:
            sensor = info.observations.add(shape=[3, 2], dimension_properties=[4, 1], name="near")
            sensor.float_data.data.extend([self.task._goal, 1, self.steps % 2, 0, 0, 0])
        if not self.camera:
            sensor = info.observations.add(shape=[3], dimension_properties=[1], name="vector")
            sensor.float_data.data.extend(self.seen.tolist())
            return
        picture, is_chw = self.seen, self.camera in ("chw", "floats")
        if self.options.blank is not None:
            picture = np.full_like(picture, self.options.blank)
        sensor = info.observations.add(
            shape=[3, *picture.shape[:2]] if is_chw else picture.shape,
            dimension_properties=[1, 2, 2] if is_chw else [2, 2, 1],
            name=self.options.camera_name,
        )
        if self.camera == "floats" and self.options.package > "4.0.0":
            picture = picture.transpose(2, 0, 1)  # Earlier packages declare this, and send HWC.
        if self.camera.endswith("floats"):
            sensor.float_data.data.extend((np.ravel(picture) / 255).tolist())
        else:
            Image.fromarray(picture).save(png := io.BytesIO(), "PNG")
            sensor.compression_type, sensor.compressed_data = agents_pb.PNG, png.getvalue()


class Player:
    def __init__(self, options):
        self.options, self.announced, self.agents, self.numbers = options, set(), [], 0
        self.report = {"pid": os.getpid(), "argv": sys.argv[1:], "engine": {}, "parameters": []}
        self.report["resets"] = 0
        channel = grpc.insecure_channel(f"127.0.0.1:{options.mlagents_port}")
        self.call = channel.unary_unary(
            "/communicator_objects.UnityToExternalProto/Exchange",
            pb.UnityMessageProto.SerializeToString,
            pb.UnityMessageProto.FromString,
        )

    def exchange(self, message, status=200):
        message.header.status = status
        answer = self.call(message)
        if status != 200 or answer.header.status != 200:
            sys.exit(0)
        return answer.unity_input

    def run(self):
        self.save_report()
        if self.options.hang_after == 0:
            time.sleep(600)
        hello = pb.UnityMessageProto()
        about = hello.unity_output.rl_initialization_output
        about.communication_version, about.package_version = (
            self.options.version,
            self.options.package,
        )
        about.capabilities.baseRLCapabilities = about.capabilities.hybridActions = True
        welcome = self.exchange(hello).rl_initialization_input
        self.rng = random.Random(welcome.seed)
        self.report |= {"seed": welcome.seed, "areas": welcome.num_areas}
        self.populate(self.options.agents * welcome.num_areas)
        request, asking = self.exchange(pb.UnityMessageProto()).rl_input, []
        for step in range(1, 2**62):
            self.obey(request, asking)
            if self.options.step_ms:
                time.sleep(self.options.step_ms / 1000)
            if step == self.options.hang_after:
                time.sleep(600)
            if step == self.options.pause_after:
                Path("paused").touch()
                while not Path("go").exists():
                    time.sleep(0.05)
            if self.options.crowd and step == 20:
                for _ in range(4):
                    self.spawn("Late?team=0")
            message = pb.UnityMessageProto()
            asking = self.observe(message.unity_output)
            request = self.exchange(
                message, 400 if step == self.options.stop_after else 200
            ).rl_input

    def populate(self, count):
        for index in range(count):
            self.spawn(f"Goal?team={index % self.options.teams}")

    def spawn(self, behavior):
        self.numbers += 1
        self.agents.append(Agent(self.numbers, behavior, self.options, self.rng))
        return self.agents[-1]

    def obey(self, request, asking):
        if request.command == pb.RESET:
            self.report["resets"] += 1
            for agent in self.agents:
                agent.begin()
        else:
            for behavior in {agent.behavior for agent in asking}:
                own = [agent for agent in asking if agent.behavior == behavior]
                for agent, action in zip(own, request.agent_actions[behavior].value, strict=True):
                    agent.act(action)
        if request.side_channel or request.command == pb.RESET:
            self.read_side_channels(request.side_channel)

    def observe(self, output):
        asking, rl_output, crowd = [], output.rl_output, self.options.crowd
        for agent in list(self.agents):
            if agent.is_over or agent.steps >= TIME_LIMIT:
                agent.tell(rl_output, done=True)
                rl_output.side_channel += stat("Goal/Steps", agent.steps, 0) + stat(
                    "Goal/Ends", 1, 2
                )
                agent.begin()
                if crowd and self.rng.random() < 0.3:
                    agent.tell(rl_output, done=True)  # Disabled, which ends an empty episode.
                    rl_output.side_channel += uuid.UUID(int=7).bytes_le + struct.pack("<ib", 1, 0)
                    self.agents.remove(agent)
                    agent = self.spawn(agent.behavior)
            if not crowd or self.rng.random() < 0.7:
                agent.tell(rl_output)
                asking.append(agent)
        for behavior in set(rl_output.agentInfos) - self.announced:
            self.announced.add(behavior)
            brain = output.rl_initialization_output.brain_parameters.add(brain_name=behavior)
            brain.action_spec.num_continuous_actions = brain.action_spec.num_discrete_actions = 1
            brain.action_spec.discrete_branch_sizes.append(3)
        return asking

    def read_side_channels(self, data):
        while data:
            channel, size = uuid.UUID(bytes_le=data[:16]), struct.unpack_from("<i", data, 16)[0]
            body, data = data[20 : 20 + size], data[20 + size :]
            (first,) = struct.unpack_from("<i", body) if channel in (ENGINE, PARAMETERS) else [0]
            if channel == ENGINE:
                layout = {0: "<ii", 2: "<f"}.get(first, "<i")
                self.report["engine"][first] = struct.unpack(layout, body[4:])
            elif channel == PARAMETERS:
                self.report["parameters"].append(
                    [body[4 : 4 + first].decode(), body[4 + first :].hex()]
                )
        self.save_report()

    def save_report(self):
        if folder := self.options.reports:
            folder.mkdir(exist_ok=True)
            (scratch := folder / f"{os.getpid()}.partial").write_text(json.dumps(self.report))
            scratch.replace(scratch.with_suffix(".json"))


class DungeonPlayer(Player):
    """Each pair is a group. An escape pays the group, and so only the member who is still there."""

    def populate(self, count):
        from toys import Dungeon

        self.games = [Dungeon() for _ in range(count // 2)]

    def obey(self, request, asking):
        actions = iter(request.agent_actions["Hero?team=0"].value)
        self.outcomes = []
        for game in self.games:
            if request.command == pb.RESET:
                self.outcomes.append((game.reset()[0], {}, {}, {}))
            else:
                chosen = {agent: next(actions).discrete_actions[0] for agent in game.agents}
                self.outcomes.append(game.step(chosen)[:4])

    def observe(self, output):
        infos = output.rl_output.agentInfos["Hero?team=0"].value

        def tell(group, agent, seen, reward=0, **ending):
            info = infos.add(id=2 * group + int(agent[-1]), group_id=group, **ending)
            info.reward, info.group_reward = min(reward, 0), max(reward, 0)
            info.observations.add(shape=[3], dimension_properties=[1]).float_data.data.extend(seen)

        for group, (game, outcome) in enumerate(zip(self.games, self.outcomes, strict=True), 1):
            seen, rewards, _, truncated = outcome
            for agent in (agent for agent in seen if agent not in game.agents):
                ending = {"done": True, "max_step_reached": truncated[agent]}
                tell(group, agent, seen[agent], rewards.get(agent, 0), **ending)
            if not game.agents:
                output.rl_output.side_channel += stat("Escapes", 1 in rewards.values(), 0)
                seen = game.reset()[0]
            for agent in game.agents:
                tell(group, agent, seen[agent])
        if not self.announced:
            self.announced.add("Hero?team=0")
            brain = output.rl_initialization_output.brain_parameters.add(brain_name="Hero?team=0")
            brain.action_spec.num_discrete_actions = 1
            brain.action_spec.discrete_branch_sizes.append(3)


class GymPlayer(Player):
    """Each agent is a copy of a Gymnasium task with one vector sensor."""

    def populate(self, count):
        from demotools.envs.factory import EnvFactory

        self.env = EnvFactory.of(self.options.gym, count).open()
        ((self.name, self.spec),) = self.env.behavior_specs.items()

    def obey(self, request, asking):
        if request.command == pb.RESET:
            self.steps = self.env.reset(self.rng.randrange(2**31))[self.name]
            return
        given = request.agent_actions[f"{self.name}?team=0"].value
        actions = self.spec.action_spec.empty_action(len(given))
        for row, action in enumerate(given):
            actions.continuous[row] = action.continuous_actions
            actions.discrete[row] = action.discrete_actions
        self.steps = self.env.step({self.name: actions})[self.name]

    def observe(self, output):
        behavior, actions = f"{self.name}?team=0", self.spec.action_spec
        for part in filter(None, (self.steps.terminals, self.steps.decisions)):
            for row, agent in enumerate(part.agent_ids.tolist()):
                info = output.rl_output.agentInfos[behavior].value.add(id=agent)
                info.reward = 0 if self.options.unpaid else part.rewards[row]
                if part is self.steps.terminals:
                    info.done, info.max_step_reached = True, bool(part.truncated[row])
                else:
                    info.action_mask.extend((~part.action_masks[row]).tolist())
                seen = part.observations[0][row].tolist()
                sensor = info.observations.add(shape=[len(seen)], dimension_properties=[1])
                sensor.float_data.data.extend(seen)
        if not self.announced:
            self.announced.add(behavior)
            brain = output.rl_initialization_output.brain_parameters.add(brain_name=behavior)
            brain.action_spec.num_continuous_actions = actions.continuous_size
            brain.action_spec.num_discrete_actions = actions.discrete_size
            brain.action_spec.discrete_branch_sizes.extend(actions.discrete_branches)


def stat(tag, value, aggregation):
    body = struct.pack(f"<i{len(tag)}sfi", len(tag), tag.encode(), value, aggregation)
    return STATS.bytes_le + struct.pack("<i", len(body)) + body


if __name__ == "__main__":
    options = parse()
    (DungeonPlayer if options.dungeon else GymPlayer if options.gym else Player)(options).run()
