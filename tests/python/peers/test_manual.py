"""The Python of the README and of every page runs, and prints what its comments say. tests/install builds their C."""

import io
import os
import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import torch
from test_mmdet3d_export import pillars, scan

ROOT = Path(__file__).parents[3]


def launch(*arguments, folder):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_page(tmp_path):
    assert "README.md ran" in launch("-m", "lanewise.torch", __file__, folder=tmp_path)
    example = ROOT / "examples/python/detect_onnx.py"
    assert re.match("[1-9]", launch(example, "detector.onnx", "scan.bin", "--draw=boxes.png", folder=tmp_path))
    assert (tmp_path / "boxes.png").stat().st_size


def run(page, **given):
    """`given` is what the page takes a reader to have."""
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    with redirect_stdout(io.StringIO()) as output:
        exec(compile(program, page, "exec"), given)
    assert set(re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)) <= set(output.getvalue().splitlines())
    print(page.name, "ran")


def main():
    import mmcv

    from lanewise.torch import spconv, voxelize

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = spconv.SubMConv3d(4, 4, 3)

        def forward(self, points):
            means, cells, _ = voxelize(points, [1, 1, 1], [0, 0, -4, 4, 4, 0], 5, 99, mean=True)
            return self.conv(spconv.SparseConvTensor(means, torch.nn.functional.pad(cells, (1, 0)), [4] * 3, 1)).dense()

    points, pages = scan(0, 4), sorted(ROOT.glob("docs/*.md"))
    points.numpy().tofile("scan.bin")
    torch.save({"conv.weight": torch.ones(3, 3, 3, 4, 4), "conv.bias": torch.ones(4)}, "old.pth")
    given = {"model": Encoder(), "points": points, "batches": [(points,)], "torch": torch}
    # Importing mmdet3d changes how sparse layers load.
    pages.remove(deploying := ROOT / "docs/onnx.md")
    for page in pages:
        run(page, **given)

    mmcv.__version__ = "2.1.0"  # mmdet3d and mmdet refuse 2.2.0 by its number alone
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    detector = pillars(32)
    detector.cfg.dump("config.py")
    torch.save({"state_dict": detector.state_dict()}, "checkpoint.pth")
    sys.argv[1:] = "config.py", "scan.bin", "checkpoint.pth"
    run(deploying, detector=detector, **given)
    run(ROOT / "README.md")


if __name__ == "__main__":
    main()
