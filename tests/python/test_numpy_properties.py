"""Whatever it is given, a function either matches plain NumPy, or refuses and leaves `out` untouched."""

import numpy as np
import pytest
from hypothesis import event, given, note
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays as any_arrays
from memory import capped
from numpy_cases import CASES, Case, as_tuple, assert_close, assert_same
from numpy_layouts import LAYOUTS, read_only
from operator_table import ger
from properties import any_case, pick, seeded

import lanewise as lw

EXTREMES = [0, 1, -1, 2, 3, 255, 2**15, 2**31 - 1, 2**31, -(2**31), 2**32 + 1, 2**63 - 1, -(2**63)]
ODDITIES = [2**64, 10**400, 0.5, 1e-45, 1e300, np.nan, np.inf, None, True, "max", "sum", b"", [], [[]], {}, object()]
INTEGERS = st.sampled_from(EXTREMES) | st.integers(-2, 12)
JUNK = INTEGERS | st.sampled_from(ODDITIES)
INDEX_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
DTYPES = ["f2", "f4", "f8", *INDEX_TYPES, "?", "c8", "O", "U1", "M8[s]"]


def valid_case(draw):
    return any_case(draw, CASES, but=["bfloat16"])


def laid_out(draw, value):
    if not isinstance(value, np.ndarray) or not value.ndim or value.dtype.kind not in "fiu":
        return value
    return pick(draw, [np.copy, read_only, *LAYOUTS])(value)


def with_one_element_changed(draw, array):
    if array.dtype.kind == "f":
        result, element = array.copy(), pick(draw, [np.nan, np.inf, -np.inf, 0, -0.0, 1])
    else:
        result, element = array.astype(np.int64), draw(INTEGERS)
    result.flat[draw(st.integers(0, array.size - 1))] = element
    return result if array.dtype.kind == "f" else result.astype(pick(draw, [array.dtype, np.int64, np.uint64]))


def reshaped(draw, array):
    shape, at = list(array.shape), draw(st.integers(0, array.ndim - 1))
    shape[at : at + 1] = pick(draw, [[], [0], [1], [shape[at] + 1], [max(shape[at] - 1, 0)], [shape[at], 1]])
    return np.resize(array, shape)


def retyped(draw, array):
    return array.astype(pick(draw, DTYPES))


def broadcast(draw, array):
    return np.broadcast_to(array.take([0], draw(st.integers(0, array.ndim - 1))), array.shape)


def mutated(draw, value):
    if isinstance(value, tuple) and draw(st.booleans()):
        at = draw(st.integers(0, len(value) - 1))
        return (*value[:at], *(draw(JUNK) for _ in range(pick(draw, [1, 1, 1, 0, 2]))), *value[at + 1 :])
    if isinstance(value, np.ndarray):
        changes = [with_one_element_changed] * 4 + [broadcast] if value.size else []
        if change := pick(draw, [*changes, reshaped, retyped, None]):
            with np.errstate(all="ignore"):
                return change(draw, value)
    return draw(JUNK)


def finite_or_nan(arrays):
    return tuple(np.where(np.isfinite(array), array, np.nan).astype(array.dtype) for array in as_tuple(arrays))


def assert_right(case, results):
    results, expected = tuple(result.astype(result.dtype.name) for result in results), case.expected
    if case.operator.any_order:
        results, expected = finite_or_nan(results), finite_or_nan(expected)
    # Results take the type of the first values among the inputs.
    assert_close(results, expected, next((array.dtype.name for array in case.arrays("f").values()), None))


@seeded(300)
@given(st.data())
def test_a_valid_call_matches_numpy_in_any_layout(data):
    draw = data.draw
    case = valid_case(draw)
    arguments = dict(case.arguments)
    for name, array in case.arrays("i").items():
        fitting = [dtype for dtype in INDEX_TYPES if (array.astype(dtype) == array).all()]
        arguments[name] = array.astype(pick(draw, fitting))
    arguments = {name: laid_out(draw, value) for name, value in arguments.items()}
    if case.takes_out and draw(st.booleans()):
        arguments["out"] = pick(draw, [np.copy, *LAYOUTS])(np.full_like(case.run()[0], 77))

    lw.set_isa(pick(draw, lw.info()["available_isas"]))
    try:
        results = case.run(**arguments)
    finally:
        lw.set_isa(None)
    assert results[0] is arguments.get("out", results[0])
    assert_right(case, results)
    for name, array in case.arrays().items():
        np.testing.assert_array_equal(arguments[name], array)


@seeded(300)
@given(st.data())
def test_any_call_matches_numpy_or_is_refused(data):
    draw = data.draw
    valid = valid_case(draw)
    names = draw(st.lists(st.sampled_from(list(valid.arguments)), min_size=1, max_size=2, unique=True))
    changes = {name: mutated(draw, valid.arguments[name]) for name in names}
    note(f"{valid.function.__name__}: {changes}")
    case, extra = valid.given(**changes), {}
    arguments = {name: laid_out(draw, value) if draw(st.booleans()) else value for name, value in changes.items()}
    if case.takes_out and draw(st.booleans()):
        extra["out"] = pick(draw, [np.copy, *LAYOUTS])(np.full_like(valid.run()[0], 77))

    threads = lw.info()["threads"]
    lw.set_num_threads(1)  # The cap leaves no room for the stacks of more.
    try:
        with capped(32):
            results = case.run(**arguments, **extra)
    except (TypeError, ValueError, MemoryError) as error:
        event(type(error).__name__)
        assert isinstance(error, MemoryError) or hasattr(lw, str(error).partition(":")[0]), "it names no function"
        assert all((out == 77).all() for out in extra.values())
    else:
        event("accepted")
        assert_right(case, results)
    finally:
        lw.set_num_threads(threads)


@seeded(30)
@given(st.data(), st.sampled_from([np.int16, np.int32]), st.floats() | INTEGERS)
def test_integer_ger_wraps_or_refuses_alpha(data, dtype, alpha):
    x, y = (data.draw(any_arrays(dtype, st.integers(0, 20))) for _ in range(2))
    arguments = {"x": x, "y": y, "a": data.draw(any_arrays(dtype, (len(x), len(y)))), "alpha": alpha}
    case = Case(ger, {name: laid_out(data.draw, value) for name, value in arguments.items()})
    if np.iinfo(dtype).min - 1 < alpha < np.iinfo(dtype).max + 1:
        assert_same(case.run(), [case.expected])
    else:
        with pytest.raises(ValueError, match="alpha"):
            case.run()


@seeded(100)
@given(st.data())
def test_out_over_an_input_gives_the_same_result_or_is_refused(data):
    draw = data.draw
    case = valid_case(draw)
    if not case.takes_out:
        return
    expected, name = case.run()[0], pick(draw, case.arrays())
    source, offset = case.arguments[name], 4 * draw(st.integers(0, 8))
    room = np.zeros(offset + source.nbytes + expected.nbytes, np.uint8)
    array = np.ndarray(source.shape, source.dtype, room)
    array[...] = source
    out, before = np.ndarray(expected.shape, expected.dtype, room, offset), room.copy()
    try:
        result = case.run(**{name: array}, out=out[::-1] if draw(st.booleans()) else out)
    except ValueError as error:
        assert "overlap" in str(error)
        np.testing.assert_array_equal(room, before)
    else:
        assert_same(result[:1], [expected])
