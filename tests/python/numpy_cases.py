"""Valid calls from operator_table.py, on random inputs. NumPy has no bfloat16, so float16 arrays stand for it."""

import inspect
from dataclasses import dataclass, replace

import numpy as np
from operator_table import CASES, Operator

import lanewise as lw


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@dataclass
class Case:
    operator: Operator
    arguments: dict
    # The arguments of conv_map that made the argument `m`.
    layer: dict | None = None
    dtype: str = "float32"

    @property
    def function(self):
        return self.operator.function

    @property
    def takes_out(self):
        return "out" in inspect.signature(self.function).parameters

    @property
    def defaults(self):
        return {name: each.default for name, each in inspect.signature(self.operator.reference).parameters.items()}

    @property
    def expected(self):
        with np.errstate(all="ignore"):
            return self.operator.reference(**self.arguments)

    def main(self, results):
        """The result that has a gradient."""
        return as_tuple(results)[self.operator.of_result]

    def gradients(self, grad):
        """Those of the arguments that have one, given that of the main result."""
        gradients = self.operator.derivative(grad, **self.arguments) if self.operator.derivative else {}
        return {name: gradients[name] for name in self.arrays("f") if name in gradients}

    def slope(self, function, direction):
        """How `function(case)` changes as the arguments move in a direction, by central differences in float64."""
        ahead, behind = (
            function(self.given(**{name: self.arguments[name] + step * way for name, way in direction.items()}))
            for step in (1e-6, -1e-6)
        )
        return (ahead - behind) / 2e-6

    @property
    def differentiable(self):
        return list(self.gradients(np.ones(self.main(self.expected).shape)))

    def given(self, **changes):
        return replace(self, arguments=self.arguments | changes)

    def run(self, **changes):
        return as_tuple(self.function(**self.arguments | changes))

    def arrays(self, kinds="fiu"):
        return {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray) and v.dtype.kind in kinds}

    def outside(self):
        """Each index array's name, with what it may not hold."""
        for name, array in self.arrays("i").items():
            for value in self.operator.outside.get(name, ()):
                if (array != value).any():
                    yield name, np.full(array.shape, value)


class Draw:
    """Random inputs of about `rows` rows. `choose(low, high)` picks the other sizes, which are otherwise fixed."""

    def __init__(self, rows, dtype, seed, choose):
        self.rng, self.rows, self.dtype, self.choose = np.random.default_rng(seed), rows, dtype, choose
        self.last_layer = None

    def size(self, usual, low=0, high=70):
        return usual if self.choose is None else self.choose(low, high)

    def axes(self, usual, ndim, low, high):
        return usual if self.choose is None else tuple(self.choose(low, high) for _ in range(ndim))

    def cast(self, array):
        if self.dtype == "bfloat16":  # which has three bits fewer
            return (array.astype(np.float16).view(np.uint16) & np.uint16(0xFFF8)).view(np.float16)
        return array.astype(self.dtype)

    def values(self, *shape):
        return self.cast(self.rng.standard_normal(shape))

    def integers(self, low, high, *shape):
        return self.rng.integers(low, high, shape).astype(np.int32)

    def grid(self):
        return self.axes((4, 5, 6), self.size(3, 1, 4), 1, 6)

    def sites(self, grid):
        """(batch, z, y, x) in no order, some of them repeated."""
        return self.integers(0, (2, *grid), self.rows, 1 + len(grid))

    def layer(self, kind):
        """The arguments of conv_map."""
        grid = self.grid()
        ndim = len(grid)
        kernel, dilation = self.axes((3, 1, 3), ndim, 1, 3), self.axes((1, 1, 2), ndim, 1, 2)
        if kind == "subm":
            kernel, geometry = tuple(size | 1 for size in kernel), {"subm": True}
        else:
            geometry = {"stride": self.size(2, 1, 3), "padding": self.axes((1, 0, 1), ndim, 0, 2)}
            # Large enough to leave an output.
            least = 2 * np.array(geometry["padding"]) if kind == "transposed" else (np.array(kernel) - 1) * dilation
            grid = tuple(np.maximum(grid, least + 1).tolist())
        if kind == "transposed":
            stride, output_padding = self.axes((2, 1, 2), ndim, 1, 3), self.axes((1, 0, 1), ndim, 0, 1)
            geometry.update(transposed=True, stride=stride, output_padding=output_padding)
        geometry.update(spatial_shape=grid, kernel_size=kernel, dilation=dilation)
        return {"indices": self.sites(grid), **geometry, "batch_size": 2}

    def map(self, kind):
        self.last_layer = self.layer(kind)
        return lw.conv_map(**self.last_layer)


def make(name, rows=41, dtype="float32", seed=0, choose=None, source=Draw):
    draw = source(rows, dtype, seed, choose)
    return Case(*CASES[name](draw), draw.last_layer, dtype)


OPERATORS = {name: make(name, 0).operator for name in CASES}


def having(*facts):
    """The cases whose operator has all of these."""
    return [name for name, operator in OPERATORS.items() if all(getattr(operator, fact) for fact in facts)]


def typed(names, but=()):
    """Each case with each type that it takes."""
    return [(name, dtype) for name in names for dtype in OPERATORS[name].dtypes if dtype not in but]


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_array_equal(result, wanted)


def assert_close(results, expected, dtype):
    """Inputs are near 1 and sums are short. A narrow type adds one rounding. bfloat16 results come as float32."""
    for result, wanted in zip(results, as_tuple(expected), strict=True):
        if wanted is None:
            assert result is None
            continue
        bfloat16 = dtype == "bfloat16" and wanted.dtype == np.float64
        kind = np.float32 if bfloat16 else dtype if wanted.dtype == np.float64 else wanted.dtype
        assert (result.shape, result.dtype) == (wanted.shape, kind)
        if result.dtype.kind != "f":
            np.testing.assert_array_equal(result, wanted)
            continue
        with np.errstate(over="ignore"):
            rounded = wanted.astype(result.dtype)
        wanted = np.where(np.isinf(rounded), rounded, wanted)
        rounding = 2**-8 if bfloat16 else np.finfo(result.dtype).eps / 2
        np.testing.assert_allclose(result, wanted, rtol=1e-5 + rounding, atol=2e-5)
