"""What kernel maps and packed weights share: bytes whose header the library checks, and whose body it trusts."""

import zlib
from typing import Any, ClassVar

import numpy as np

from ._arrays import UINT8, Array, empty
from ._library import VERSION


class Opaque:
    """It cannot be built or changed by hand, and a pickle of it carries the version and a checksum."""

    __slots__ = ("__weakref__", "_buffer")

    _MAKER: ClassVar[str]
    _buffer: Array

    def __new__(cls, *_args: object, **_keywords: object) -> "Opaque":
        raise TypeError(f"a {cls.__name__} comes from lanewise.{cls._MAKER}()")

    def _details(self) -> tuple[Any, ...]:
        """What the subclass's `_adopt` takes after the buffer."""
        return ()

    def __reduce__(self) -> tuple[Any, ...]:
        data = self._buffer.tobytes()
        return _unpickle, (type(self), VERSION, zlib.crc32(data), data, *self._details())


def _unpickle(cls: Any, version: str, checksum: int, data: bytes, *details: object) -> Any:
    remedy = f"it is no storage format, so make it anew with lanewise.{cls._MAKER}()"
    if version != VERSION:
        raise ValueError(f"this {cls.__name__} is from lanewise {version}, not {VERSION}: {remedy}")
    if zlib.crc32(data) != checksum:
        raise ValueError(f"this {cls.__name__} is damaged: {remedy}")
    buffer = empty((len(data),), UINT8)
    buffer[:] = np.frombuffer(data, UINT8)
    return cls._adopt(buffer, *details)
