"""From the state of the devices to one step's action."""

from collections.abc import Collection

from demotools.config.bindings import Bindings
from demotools.envs.spaces import ActionCodec
from demotools.rollout.human.devices import Devices
from demotools.spec import ActionBuffers, Array


class Controls:
    def __init__(self, bindings: Bindings, codec: ActionCodec, devices: Devices) -> None:
        self._bindings, self._spec, self._devices = bindings, codec.spec, devices
        self._inputs = set(bindings.action_inputs())
        self._rests = codec.rests
        axes = (name for slider in bindings.continuous.values() for name in slider.axis)
        self._sticks = [name for name in axes if "stick" in name]  # A mouse is never at rest.

    @property
    def is_touched(self) -> bool:
        return not self._inputs.isdisjoint(self._devices.presses)

    @property
    def is_in_use(self) -> bool:
        devices = self._devices
        is_held = not self._inputs.isdisjoint(devices.held)
        return self.is_touched or is_held or any(map(devices.axis, self._sticks))

    def take_action(self, mask: Array) -> ActionBuffers:
        """Each action uses its oldest waiting press, so two taps in one frame play in turn."""
        devices, actions, used = self._devices, self._spec.empty_action(1), set[str]()

        def active(names: Collection[str]) -> list[str]:
            """The newest is last."""
            waiting = [name for name in devices.presses if name in names][:1]
            used.update(waiting)
            return waiting or [name for name in devices.held if name in names]

        for index, slider in self._bindings.continuous.items():
            down = set(active([*slider.minus, *slider.plus]))
            keys = bool(down & set(slider.plus)) - bool(down & set(slider.minus))
            push = keys if down else max(map(devices.axis, slider.axis), key=abs, default=0)
            rest = self._rests[index]
            actions.continuous[0, index] = rest + push * (1 - rest if push > 0 else 1 + rest)
        for index, switch in self._bindings.discrete.items():
            allowed = mask[self._spec.branch_slices[index]]
            choices = {name: choice for choice, names in switch.choices.items() for name in names}
            wishes = [*(choices[name] for name in reversed(active(choices))), switch.idle]
            actions.discrete[0, index] = next((c for c in wishes if allowed[c]), allowed.argmax())
        for name in used:
            devices.presses.remove(name)
        devices.presses = [name for name in devices.presses if name in self._inputs]
        return actions
