"""Wall time and peak memory of the demo and of one fit by the Licence method, as whole commands.

python bench/commands.py [demo] [licence]
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

COMMANDS = {
    "demo": "demo",
    "licence": "simulate --nodes 10 --method licence --budget 0",
}


def measure(command):
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "mfcd", *command.split()], cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"mfcd {command} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"mfcd {command}: {seconds:.1f} s, {peak / 1e9:.2f} GB"


if __name__ == "__main__":
    print(*(measure(COMMANDS[name]) for name in sys.argv[1:] or COMMANDS), sep="\n")
