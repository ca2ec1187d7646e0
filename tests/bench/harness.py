"""Times shardwright-cli beside another tool, in alternating runs."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

RUNS = int(os.environ.get("RUNS", "5"))
CLI = Path(os.environ.get("SHARDWRIGHT_BIN", "build/release/bin")).resolve() / "shardwright-cli"

Command = Sequence[str | Path]


def run(command: Command) -> bytes:
    """Status 1 is that of a diff which found differences."""
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode != ("diff" in command):
        raise SystemExit(f"{command}: {done.stderr.decode()[-400:]}")
    return done.stdout


def measure(command: Command, scratch: Path) -> tuple[float, float]:
    """Seconds and peak MiB. The command may write to `out` in the scratch folder."""
    shutil.rmtree(scratch / "out", ignore_errors=True)
    (scratch / "out.gguf").unlink(missing_ok=True)
    start = time.perf_counter()
    run(["/usr/bin/time", "-q", "-f", "%M", "-o", scratch / "peak", *command])
    return time.perf_counter() - start, int((scratch / "peak").read_text()) / 1024


def compare(title: str, ours: Command, theirs: Command, scratch: Path) -> None:
    pairs = [(measure(ours, scratch), measure(theirs, scratch)) for _ in range(RUNS + 1)][1:]
    seconds = statistics.median(a[0] for a, _ in pairs)
    ratio = statistics.median(a[0] / b[0] for a, b in pairs)
    print(f"{title:58}{seconds:6.2f} s {ratio:6.2f} x {max(a[1] for a, _ in pairs):5.0f} MiB", flush=True)
