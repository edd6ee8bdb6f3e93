"""`lanewise info`, the options that every command takes, and the entry point."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from command import lanewise, refusal, report

import lanewise as lw
from lanewise import cli


def test_it_reports_what_the_library_does():
    facts = report("info")
    assert facts.pop("cpu")
    assert facts == lw.info()
    assert f"ISA:      {facts['isa']} " in lanewise("info").stdout


def test_the_options_take_effect():
    facts = report("info", "--threads", 3, "--isa", "generic")
    assert (facts["threads"], facts["isa"]) == (3, "generic")


@pytest.mark.parametrize(
    ("words", "cause"),
    [(("--threads", 0), "--threads is 0"), (("--isa", "mmx"), "--isa is 'mmx', but this process can use generic")],
)
def test_bad_options(words, cause):
    assert cause in refusal("info", *words)


def test_a_missing_or_old_library_is_named_with_what_to_install(monkeypatch, capsys):
    monkeypatch.setattr(cli, "_EXTRA", {"absent": "1", "typer": "0.2", "chardet": "99.1"})
    with pytest.raises(SystemExit, match="2"):
        cli.launch()
    assert capsys.readouterr().err.endswith("""'cli' extra: pip install "absent>=1" "chardet>=99.1"\n""")


def test_it_asks_for_what_the_extra_installs():
    extra = json.dumps([f"{name}>={oldest}" for name, oldest in cli._EXTRA.items()])
    assert f"cli = {extra}" in (Path(__file__).parents[2] / "pyproject.toml").read_text()


def test_it_runs_as_a_module():
    output = subprocess.check_output([sys.executable, "-m", "lanewise.cli", "info"], text=True)
    assert output.startswith(f"lanewise {lw.__version__}\n")


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    sample = Path(__file__).parents[2] / "examples/profiles/op_summary_invented.csv"
    profile = tmp_path / "profile.csv"
    profile.write_text(sample.read_text().replace("sparse4d/aggregate", "\u805a\u5408"), encoding="utf-8")
    words = [sys.executable, "-m", "lanewise.cli", "compare", profile, "--seconds", "0.01"]
    assert "\\u805a\\u5408" in subprocess.check_output(
        words, text=True, env={**os.environ, "PYTHONIOENCODING": "ascii"}
    )
