"""patch("mx_driving") changes PyTorch for good, so its checks have a process of their own."""

import subprocess
import sys
from pathlib import Path


def test_the_sdk_runs_under_the_launcher():
    command = [sys.executable, "-m", "lanewise.torch", "-m", "pytest", "-q", Path(__file__).with_name("sdk_checks.py")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
