"""`install_wheels.py NUMPY EXTRA...` installs the packages for one environment of `make matrix`.

If an extra's package has no wheel for this environment, it is left out, and the tests that need it
are skipped. The project itself is not installed, so that any checkout can use the environment.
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
