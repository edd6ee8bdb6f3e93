"""The library trusts the body of a kernel map or a packed weight, so nothing may damage one."""

import copy
import pickle

import numpy as np
import pytest
from numpy_cases import assert_same, make

import lanewise as lw

CASE = make("conv,kind=regular,step=fused")
OBJECTS = {"m": CASE.arguments["m"], "weight": lw.pack_weight(CASE.arguments["weight"])}
each_object = pytest.mark.parametrize(("name", "value"), OBJECTS.items())


@each_object
def test_copies_and_pickles_work(name, value):
    pickles = [pickle.dumps(value, protocol) for protocol in range(pickle.HIGHEST_PROTOCOL + 1)]
    for clone in (copy.copy(value), copy.deepcopy(value), *map(pickle.loads, pickles)):
        assert repr(clone) == repr(value)
        assert_same(CASE.run(**{name: clone}), CASE.run())


@each_object
def test_a_damaged_or_foreign_pickle_is_refused(name, value):
    data = pickle.dumps(value)
    middle, version = len(data) // 2, lw.__version__.encode()
    with pytest.raises(ValueError, match=r"is damaged.*make it anew"):
        pickle.loads(data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :])
    with pytest.raises(ValueError, match=f"is from lanewise 999.*not {lw.__version__}"):
        pickle.loads(data.replace(version, b"9" * len(version), 1))


@each_object
def test_none_is_built_or_changed_by_hand(name, value):
    kind = type(value)
    for build in (kind, lambda: kind(CASE.arguments["weight"]), lambda: kind.__new__(kind)):
        with pytest.raises(TypeError, match=f"a {kind.__name__} comes from lanewise"):
            build()
    for attribute in ("other", *(attribute for attribute in dir(value) if not attribute.startswith("_"))):
        with pytest.raises(AttributeError):
            setattr(value, attribute, 0)


def test_they_share_no_memory_with_the_caller():
    m, weight = OBJECTS["m"], CASE.arguments["weight"].copy()
    packed, expected, sites = lw.pack_weight(weight), CASE.run(), m.out_indices.copy()
    for array in (weight, m.out_indices, *m.pairs()):
        array[...] = -1
    assert_same(CASE.run(weight=packed), expected)
    np.testing.assert_array_equal(m.out_indices, sites)


def test_a_weight_packed_for_another_isa_is_refused():
    if lw.info()["isa"] == "generic":
        pytest.skip("this CPU runs only one ISA")
    lw.set_isa("generic")
    try:
        with pytest.raises(ValueError, match="ISA is generic, but packed_weight was packed for"):
            CASE.run(weight=OBJECTS["weight"])
    finally:
        lw.set_isa(None)
