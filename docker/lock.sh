#!/bin/bash
# Renew the image's lock from pyproject.toml. Run it with Python 3.11 on Linux.
set -euo pipefail
cd "$(dirname "$0")/.."

# Leaves out the CUDA libraries: they follow from torch's requirements, so one lock serves both variants.
pins() {
    python3 -m pip install --quiet --dry-run --ignore-installed --report - "$@" | python3 -c '
import json, re, sys
packages = [item["metadata"] for item in json.load(sys.stdin)["install"]]
pins = sorted(p["name"].lower().replace("_", "-") + "==" + p["version"].split("+")[0] for p in packages)
print("# Written by docker/lock.sh.")
print(*(pin for pin in pins if not re.match("smore-bids|nvidia-|cuda-|triton", pin)), sep="\n")'
}

runtime=$(pins .)
build=$(pins uv hatchling)
echo "$runtime" >docker/requirements.txt
echo "$build" >docker/build-requirements.txt
