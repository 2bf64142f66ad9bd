#!/bin/bash
# Renew the image's lock and the development lock from pyproject.toml. Run it with Python 3.11 and uv on Linux.
set -euo pipefail
cd "$(dirname "$0")/.."

# Leaves out the CUDA libraries, so that one lock serves both variants.
pins() {
    python3 -m pip install --quiet --dry-run --ignore-installed --report - "$@" | python3 -c '
import json, re, sys
packages = [item["metadata"] for item in json.load(sys.stdin)["install"]]
pins = sorted(p["name"].lower().replace("_", "-") + "==" + p["version"].split("+")[0] for p in packages)
print("# Written by docker/lock.sh.")
print(*(pin for pin in pins if not re.match("smore-bids|nvidia-|cuda-|triton", pin)), sep="\n")'
}

runtime=$(pins torch==2.13.0 .)
build=$(pins uv hatchling)
# What torch 2.13.0+cu126 requires, and all that follows from it.
cuda=$(uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --python-platform x86_64-manylinux_2_28 - <<'REQUIRED'
cuda-toolkit[cublas,cudart,cufft,cufile,cupti,curand,cusolver,cusparse,nvjitlink,nvrtc,nvtx]==12.6.3
cuda-bindings>=12.9.4,<13
nvidia-cudnn-cu12==9.10.2.21
nvidia-cusparselt-cu12==0.7.1
nvidia-nccl-cu12==2.29.3
nvidia-nvshmem-cu12==3.4.5
triton==3.7.1
REQUIRED
)
# The test and lint extras, on top of the very versions that the image has.
dev=$(uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --python-platform x86_64-manylinux_2_28 \
    --extra test --extra lint --constraints <(echo "$runtime") pyproject.toml | grep -Ev '^(nvidia-|cuda-|triton)' | sed 's/+.*//')
printf '# Written by docker/lock.sh.\n%s\n' "$dev" >docker/dev-constraints.txt
printf '# Written by docker/lock.sh.\n%s\n' "$cuda" >docker/cuda-constraints.txt
echo "$runtime" >docker/requirements.txt
echo "$build" >docker/build-requirements.txt
