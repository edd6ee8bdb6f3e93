"""The scratch memory that each thread keeps from one call to the next."""

import threading

import numpy as np

from ._arrays import Array, address

# What a thread may keep in all.
_MAX_KEPT_BYTES = 256 << 20


class Scratch:
    """A buffer that grows to the largest size asked of it."""

    def __init__(self) -> None:
        self.release()

    def release(self) -> None:
        self.buffer: Array = np.empty(0, np.uint8)
        self.address = self.bytes = 0

    def reserve(self, size: int) -> None:
        if size > self.bytes:
            self.release()
            self.buffer = np.empty(size, np.uint8)
            self.address, self.bytes = address(self.buffer), size


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.workspace = Scratch()
        self.map_room = Scratch()

    def trim(self) -> None:
        while self.workspace.bytes + self.map_room.bytes > _MAX_KEPT_BYTES:
            max(self.workspace, self.map_room, key=lambda scratch: scratch.bytes).release()


local = _Buffers()
