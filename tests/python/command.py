"""Runs the lanewise command in this process, on arrays saved as files."""

import json

import numpy as np
from typer.testing import CliRunner

import lanewise as lw
from lanewise.cli._main import app

# For a command that times: each call once, on one thread.
ONCE = ("--seconds", 0, "--threads", 1)


def lanewise(*words):
    """An exception that would end in a traceback is raised here."""
    before = lw.info()
    try:
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    finally:
        lw.set_isa(before["isa"])
        lw.set_num_threads(before["threads"])


def report(*words, status=0):
    result = lanewise(*words, "--json")
    assert result.exit_code == status, result.output
    return json.loads(result.stdout, parse_constant=lambda name: {}[f"{name} is not JSON"])


def refusal(*words):
    result = lanewise(*words)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.output
    return result.stderr


def saved(directory, **arguments):
    """The words that pass these arguments."""
    words = []
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            np.save(directory / f"{name}.npy", value)
            words.append(f"{name}={directory / name}.npy")
        elif value is not None:
            words += ["--set", f"{name}={','.join(map(str, value)) if isinstance(value, tuple | list) else value}"]
    return words


def dumped(directory, **results):
    """The words that pass these results as headerless dumps."""
    words = []
    for name, array in results.items():
        array.tofile(directory / f"{name}.bin")
        words += ["--expect", f"{name}={directory / name}.bin:{array.dtype}:{'x'.join(map(str, array.shape))}"]
    return words
