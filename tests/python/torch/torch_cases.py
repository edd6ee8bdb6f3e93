"""The cases of operator_table.py, called through PyTorch and held to the table's references."""

from dataclasses import replace

import numpy as np
import torch
from numpy_cases import as_tuple, assert_close

import lanewise.torch as lt

OPS = torch.ops.lanewise
# For gradients, which may be rounded more than once. Of the largest value.
TOLERANCE = {"float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "every other": lambda x: torch.stack([x, x], -1)[..., 1],
    "columns": lambda x: torch.cat([x, x], -1)[..., x.shape[-1] :],
}


def tensors(case, layout="contiguous", index_type=torch.int64):
    """The case's arrays."""
    types = {"float16": getattr(torch, case.dtype), "int32": index_type}
    return {k: LAYOUTS[layout](torch.tensor(a, dtype=types.get(a.dtype.name))) for k, a in case.arrays().items()}


def requiring_grad(inputs, names):
    return {name: x.detach().requires_grad_(name in names) for name, x in inputs.items()}


def operator_arguments(case, inputs, wanted=(True, True, True)):
    """Those of the operator in `torch.ops.lanewise`, in the order of its schema."""
    values = (
        {"int8_out": False}
        | case.defaults
        | case.arguments
        | inputs
        | {"wanted": list(wanted)[: 2 if "source" in inputs else 3]}
    )
    if "m" in values:
        layer = {"stride": 1, "padding": 0, "output_padding": 0, "subm": False, "transposed": False} | case.layer
        axes = "spatial_shape", "kernel_size", "stride", "padding", "dilation", "output_padding"
        geometry = [np.broadcast_to(layer[name], len(layer["spatial_shape"])).tolist() for name in axes]
        indices, flags = torch.tensor(layer["indices"]), (layer["subm"], layer["transposed"])
        values["kernel_map"], sites = OPS.conv_map(indices, *geometry, layer["batch_size"], *flags, None)
        values["out_indices"] = indices if values.get("inverse") else sites
    if "out_pixels" in values:
        values["firsts"] = torch.empty(len(case.arguments["residual"]), dtype=torch.int32)
    return tuple(values[each.name] for each in getattr(OPS, case.operator.name).default._schema.arguments)


def called_by(function, case):
    return replace(case, operator=replace(case.operator, torch=function))


def call(case, **inputs):
    operator = case.operator
    if callable(operator.torch):
        return operator.torch(**inputs)
    if operator.torch == "operator":
        return getattr(OPS, operator.name)(*operator_arguments(case, inputs))
    function = getattr(lt, operator.renamed.get(operator.name, operator.name))
    return function(**{operator.renamed.get(name, name): value for name, value in (case.arguments | inputs).items()})


def assert_near(result, wanted, dtype, least=0):
    wanted = torch.as_tensor(wanted).double()
    bound = TOLERANCE[dtype] * np.abs(wanted.numpy()).max(initial=least)
    torch.testing.assert_close(result.double(), wanted, rtol=0, atol=bound)


def with_gradients(case, inputs, names, grad):
    """The results, and the named inputs' gradients when the main result's is `grad(result)`."""
    leaves = requiring_grad(inputs, names)
    results = as_tuple(call(case, **leaves))
    main = case.main(results)
    gradients = torch.autograd.grad(main, [leaves[name] for name in names], grad(main)) if names else ()
    return results, dict(zip(names, gradients, strict=True))


def assert_right(case, inputs, least=0):
    """The results and the gradients. `least` bounds the gradients' scale, for inputs so small that all may cancel."""
    expected, index_type = as_tuple(case.expected), case.operator.index_type
    grad = np.random.default_rng(0).integers(-32, 32, case.main(expected).shape) / 16  # exact in every type
    slopes = case.gradients(grad)
    results, gradients = with_gradients(case, inputs, slopes, lambda x: x.new_tensor(grad))
    # An operator returns an empty tensor for a result that was not asked for.
    assert not any(result.numel() for result in results[len(expected) :])
    for result, wanted in zip(results[: len(expected)], expected, strict=True):
        if wanted.dtype == np.float64:
            assert result.dtype == getattr(torch, case.dtype)
        elif wanted.dtype.kind == "i" and index_type:
            wanted = wanted.astype(inputs[index_type].numpy().dtype if index_type in inputs else index_type)
        array = (result.float() if result.dtype == torch.bfloat16 else result).numpy(force=True)
        assert_close([array], wanted, case.dtype)
    for name, gradient in gradients.items():
        assert_near(gradient, slopes[name], case.dtype, least)


def assert_consistent(case):
    """Strides, index types and which gradients are asked for change nothing. A result may be changed in place."""
    names = case.differentiable
    results, gradients = with_gradients(case, tensors(case, index_type=torch.int32), names, torch.ones_like)
    for some in (names, [], *([name] for name in names)):
        sliced = with_gradients(case, tensors(case, "columns"), some, lambda x: x.new_ones(()).expand_as(x))
        torch.testing.assert_close((sliced[0][0], sliced[1]), (results[0], {name: gradients[name] for name in some}))
    assert torch.equal(results[0] * results[0], results[0].mul_(results[0].detach().clone()))
