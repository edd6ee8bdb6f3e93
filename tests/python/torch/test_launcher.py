"""`python -m lanewise.torch`, and with it patch("cuda") and the import finder."""

import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from lanewise.torch import __main__ as launcher
from lanewise.torch import _imports
from lanewise.torch.compat import cuda

PROGRAM = Path(__file__).with_name("cuda_program.py")


def launch(folder, *arguments):
    for package in "fork/ops", "mmcv", "pcdet", "pcdet/models/backbones_3d/vfe/dynamic_mean_vfe":
        (folder / package).mkdir(parents=True)
        (folder / package / "__init__.py").touch()
    path = os.pathsep.join([str(folder), str(Path(launcher.__file__).parents[2])])
    env = os.environ | {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", "lanewise.torch", *arguments]
    return subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=600)


def test_a_program_for_a_gpu_runs_to_its_exit_code(tmp_path):
    steps = "names_of_cuda", "checkpoints", "workers", "packages", "unbuilt_openpcdet", "training", "tracing"
    result = launch(tmp_path, PROGRAM, *steps, "transformers", "7")
    assert result.returncode == 7, result.stderr


def test_two_processes_of_torchrun_average_their_gradients(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        options = "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={server.getsockname()[1]}"
    result = launch(tmp_path, "-m", "torch.distributed.run", *options, PROGRAM, "one_of_two")
    assert result.returncode == 0, result.stderr
    assert {"rank 0 of 2: 1.0", "rank 1 of 2: 1.0"} <= set(result.stdout.splitlines())


@pytest.fixture
def main(tmp_path, monkeypatch):
    """The launcher in this process, without its patches."""
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/show.py").write_text(
        "import json, sys\nprint(json.dumps([__name__, __file__, __package__, sys.path[0], sys.argv]))"
    )
    (tmp_path / "fails.py").write_text("raise KeyError('its own')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    for name in "enable", "when_imported":
        monkeypatch.setattr(launcher, name, lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lanewise.torch", *arguments])
        launcher.main()

    yield run
    sys.modules.pop("tools", None)


@pytest.mark.parametrize("program", [["tools/show.py"], ["-m", "tools.show"]])
@pytest.mark.parametrize("rank", [[], ["--local-rank=1"]])
def test_a_program_sees_what_python_would_show_it(program, rank, main, capsys):
    arguments = ["-m", "--help", "a b", ""]
    command = [sys.executable, *program, *rank, *arguments]
    main(*rank, *program, *arguments)
    assert json.loads(capsys.readouterr().out) == json.loads(subprocess.check_output(command))
    # Its threads and exit handlers run on.
    assert Path(sys.modules["__main__"].__file__).name == "show.py"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([], SystemExit, "usage"),
        (["-m"], SystemExit, "usage"),
        (["-c", "pass"], SystemExit, "usage"),
        (["absent.py"], SystemExit, "there is no file absent.py"),
        (["-m", "absent.train"], SystemExit, "there is no module named absent.train"),
        (["-m", ".train"], SystemExit, "there is no module named .train"),
        (["-m", "tools.absent"], SystemExit, "No module named tools.absent"),
        (["fails.py"], KeyError, "its own"),
    ],
)
def test_errors(arguments, error, message, main):
    with pytest.raises(error, match=message):
        main(*arguments)


def test_help(main, capsys):
    main("--help")
    assert capsys.readouterr().out.startswith("usage")


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_compiler_can_be_imported_after_the_patch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "Event", cuda.Event)
    assert runpy.run_module("torch._dynamo.device_interface")["CudaInterface"].Event is cuda.Event


def test_a_machine_with_a_gpu_is_left_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    before = dict(vars(torch.cuda)), torch.Tensor.cuda
    cuda.enable()
    assert (vars(torch.cuda), torch.Tensor.cuda) == before


@pytest.mark.parametrize("has_gpu", [False, True])
@pytest.mark.parametrize("needs_gpu", [False, True])
@pytest.mark.parametrize("found", ["nothing", "sources", "built"])
def test_a_module_that_can_run_is_not_replaced(has_gpu, needs_gpu, found, tmp_path, monkeypatch):
    if found == "sources":
        (tmp_path / "some_ext").mkdir()
    elif found == "built":
        (tmp_path / "some_ext.py").write_text("is_real = True")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    monkeypatch.setattr(_imports, "_finder", _imports._Finder())
    seen = []
    _imports.serve("*.some_ext", partial(_imports.module_of, entry_points={"is_real": False}), needs_gpu=needs_gpu)
    _imports.when_imported("some_ext", seen.append)
    module = importlib.import_module("some_ext")
    del sys.modules["some_ext"]
    assert module.is_real == (found == "built" and (has_gpu or not needs_gpu))
    assert seen == [module] * module.is_real
