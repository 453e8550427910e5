"""The walk over commands that streams and graphs share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from ..plan._internal import Choose, Command, ForkBranches, JoinBranches, Launch, Repeat
from ._device import Device
from ._state import RunState


class Emitter(ABC):
    def __init__(self, device: Device, state: RunState) -> None:
        self.device = device
        self.state = state

    def emit(self, commands: Sequence[Command], pack: Callable[[Launch], bytes]) -> None:
        for command in commands:
            if isinstance(command, Launch):
                if command.is_empty:
                    continue
                self.launch(command, self.state.parameters(pack(command)))
            elif isinstance(command, ForkBranches):
                self.fork(command)
            elif isinstance(command, JoinBranches):
                self.join(command)
            else:
                self.conditional(command, pack)

    def launch(self, launch: Launch, parameters: int) -> None:
        functions = self.device.functions(launch.kernel)
        for entry, blocks, threads in launch.kernel.family.cuda_grids(launch):
            self.kernel(launch.branch.number, functions[entry], (blocks, threads), parameters)

    @abstractmethod
    def kernel(
        self, branch: int, function: Any, grid: tuple[int, int], parameters: int
    ) -> None: ...

    @abstractmethod
    def fork(self, fork: ForkBranches) -> None: ...

    @abstractmethod
    def join(self, join: JoinBranches) -> None: ...

    @abstractmethod
    def conditional(self, command: Repeat | Choose, pack: Callable[[Launch], bytes]) -> None: ...
