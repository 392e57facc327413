"""Reading what a timed program prints."""

import re
import subprocess


def line_with(program: subprocess.Popen[str], pattern: str) -> re.Match[str]:
    """Reads on to the next line that matches."""
    assert program.stdout
    passed = []
    for line in program.stdout:
        if found := re.search(pattern, line):
            return found
        passed.append(line)
    raise subprocess.SubprocessError(f"{program.args!r} ended without printing {pattern!r}:\n{''.join(passed)}")
