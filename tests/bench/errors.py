#!/usr/bin/env python3
"""Prints each scheme's size and the median error of its weights, on a real model.

Usage: errors.py MODEL F16_GGUF
"""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
from pathlib import Path

from compare import SCHEMES
from harness import CLI, run


def main() -> None:
    for scheme in SCHEMES:
        is_gguf = scheme in ("q8_0", "q4_0")
        model = sys.argv[2 if is_gguf else 1]
        with tempfile.TemporaryDirectory() as name:
            out = Path(name) / ("out.gguf" if is_gguf else "out")
            options = ["--group-size", "64"] if scheme in ("w4a16", "awq", "gptq") else []
            info = json.loads(run([CLI, "quantize", model, "--scheme", scheme, *options, "-o", out, "--json"]))
            rows = json.loads(run([CLI, "diff", model, out, "--values", "--json"]))["values"]
            error = statistics.median(row["rel_l2"] for row in rows if row["rel_l2"] > 1e-3)
            print(f"{scheme:12}{info['bytes'] / 1e6:5.0f} MB {100 * error:5.1f} %", flush=True)


if __name__ == "__main__":
    main()
