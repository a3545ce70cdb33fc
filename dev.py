"""Run a command in the project's own environment, which is set up first if it is missing or out of date.

python dev.py racesim run strategy_sim1
python dev.py pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def set_up() -> None:
    lock, stamp = ROOT / "requirements.lock", ENVIRONMENT / "installed"
    wanted = os.fsencode(ROOT) + lock.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing the locked packages into {ENVIRONMENT}", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--requirement", lock, "--editable", ROOT]
    if subprocess.call(pip):
        sys.exit("The packages could not be installed.")
    stamp.write_bytes(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("racesim needs Python 3.11 or later.")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    set_up()
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    if os.name == "nt":
        sys.exit(subprocess.call([PROGRAMS / sys.argv[1], *sys.argv[2:]]))
    os.execvp(sys.argv[1], sys.argv[1:])
