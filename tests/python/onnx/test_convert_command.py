"""`lanewise convert`, which needs both onnx and the command's libraries."""

from command import lanewise, refusal
from replay import open_session
from test_convert import File


def test_the_command(tmp_path):
    file, path = File(), tmp_path / "out.onnx"
    file.node("Conv", "head", "map", file.constant("weight", 2, 24, 1, 1))
    source = file.save(tmp_path / "in.onnx", ["head"])
    assert lanewise("convert", source, path, "--sparsify").exit_code == 0
    assert b"PaletteConv" in path.read_bytes()
    assert open_session(path).get_outputs()[0].shape == [2, 2, 10, 12]
    assert "already has lanewise's operators" in refusal("convert", path, tmp_path / "again.onnx")
