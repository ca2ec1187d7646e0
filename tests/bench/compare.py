#!/usr/bin/env python3
"""Times shardwright-cli beside another tool, in alternating runs, and prints the ratios.

Usage: compare.py [BIN_FOLDER]. Needs GNU time, and safetensors and numpy for the comparison.
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 5
LIST_WITH_SAFETENSORS = """
import pathlib, sys, safetensors
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.safetensors")):
    with safetensors.safe_open(path, "np") as file:
        for name in file.keys():
            piece = file.get_slice(name)
            piece.get_shape(), piece.get_dtype()
"""


def write_model(folder: Path, shards: int, per_shard: int, elements: int, *, sparse: bool) -> Path:
    """BF16 vectors under the names of a mixture of experts."""
    folder.mkdir()
    size = 2 * elements
    weight_map: dict[str, str] = {}
    for shard in range(shards):
        file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        header = {
            f"model.layers.{shard}.mlp.experts.{i}.up_proj.weight": {
                "dtype": "BF16",
                "shape": [elements],
                "data_offsets": [i * size, (i + 1) * size],
            }
            for i in range(per_shard)
        }
        weight_map |= dict.fromkeys(header, file)
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with (folder / file).open("wb") as out:
            out.write(struct.pack("<Q", len(text)) + text + (b"" if sparse else os.urandom(size) * per_shard))
            out.truncate(8 + len(text) + size * per_shard)
    index = {"metadata": {"total_size": size * len(weight_map)}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    return folder


def measure(command: list[str | Path], scratch: Path) -> tuple[float, float]:
    """Seconds and peak MiB."""
    shutil.rmtree(scratch / "out", ignore_errors=True)
    start = time.perf_counter()
    subprocess.run(["/usr/bin/time", "-f", "%M", "-o", scratch / "peak", *command], check=True, capture_output=True)
    return time.perf_counter() - start, int((scratch / "peak").read_text()) / 1024


def compare(title: str, ours: list[str | Path], theirs: list[str | Path], scratch: Path) -> None:
    pairs = [(measure(ours, scratch), measure(theirs, scratch)) for _ in range(RUNS + 1)][1:]
    seconds = statistics.median(a[0] for a, _ in pairs)
    ratio = statistics.median(a[0] / b[0] for a, b in pairs)
    print(f"{title:58}{seconds:6.2f} s {ratio:6.2f} x {max(a[1] for a, _ in pairs):5.0f} MiB", flush=True)


def main() -> None:
    cli = Path(sys.argv[1] if len(sys.argv) > 1 else "build/release/bin").resolve() / "shardwright-cli"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        scratch = Path(name)
        many = write_model(scratch / "many", 160, 575, 1 << 22, sparse=True)
        listing: list[str | Path] = [sys.executable, "-c", LIST_WITH_SAFETENSORS, many]
        compare("open 92,000 tensors, against listing with safetensors", [cli, "info", many], listing, scratch)
        dense = write_model(scratch / "dense", 4, 32, 1 << 22, sparse=False)
        rename: list[str | Path] = [cli, "rename", dense, "model.**", "**", "-o", scratch / "out"]
        compare("rename and save 1 GiB, against cp", rename, ["cp", "-r", dense, scratch / "out"], scratch)


if __name__ == "__main__":
    main()
