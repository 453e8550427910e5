"""`install_wheels.py NUMPY EXTRA...` fills an environment of `make matrix`.

A package of an extra that has no wheel here is left out, and the tests that need it are skipped.
The project is not installed, so that one environment serves any checkout.
"""

import subprocess
import sys
import tomllib
from pathlib import Path


def install(*requirements: str) -> bool:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    return subprocess.run([*pip, *requirements]).returncode == 0


def main(numpy: str, *extras: str) -> int:
    text = (Path(__file__).parent.parent / "pyproject.toml").read_text(encoding="utf-8")
    project = tomllib.loads(text)["project"]
    needed = [numpy, *project["dependencies"], "hypothesis", "pandas", "pytest", "pytest-xdist"]
    wanted = [it for extra in extras for it in project["optional-dependencies"][extra]]
    if install(*needed, *wanted):
        return 0
    if not install(*needed):
        return 1
    for requirement in wanted:
        if not install(*needed, requirement):
            print(f"Left out {requirement}: no wheel of it fits this environment.")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
