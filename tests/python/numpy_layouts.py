"""The same array, laid out in memory in other ways."""

import numpy as np


def placed(array, view):
    view[...] = array
    return view


def column_slice(a):
    return placed(a, np.zeros((*a.shape[:-1], a.shape[-1] + 3), a.dtype)[..., 1:-2])


def every_other(a):
    return placed(a, np.zeros((*a.shape, 2), a.dtype)[..., 1])


def unaligned(a):
    return placed(a, np.ndarray(a.shape, a.dtype, np.zeros(a.nbytes + 1, np.uint8), 1))


def packed_records(a):
    return placed(a, np.zeros(len(a), [("row", a.dtype, a.shape[1:]), ("tag", np.uint8)])["row"])


def reversed_rows(a):
    return a[::-1].copy()[::-1]


def swapped(a):
    return a.astype(a.dtype.newbyteorder())


def read_only(a):
    return np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape)


LAYOUTS = [column_slice, every_other, unaligned, packed_records, reversed_rows, swapped, np.asfortranarray]
