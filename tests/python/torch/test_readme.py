"""The README's Python runs, and prints what its comments say. tests/install builds its C."""

import re
import subprocess
import sys
from pathlib import Path

README = (Path(__file__).parents[3] / "README.md").read_text()


def test_python_blocks():
    program = "\n".join(re.findall(r"```python\n(.*?)```", README, re.DOTALL))
    promised = re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)
    assert promised
    assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines() == promised
