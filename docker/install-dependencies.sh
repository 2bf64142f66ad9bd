#!/bin/sh
# Part of the image build: put the locked dependencies in /opt/smore, with PyTorch for cuda or cpu.
set -eu
[ "$(uname -m)" = x86_64 ] || { echo "antspyx has no wheel for $(uname -m); build for linux/amd64" >&2 && exit 64; }
case $1 in
    cuda) export UV_TORCH_BACKEND=cu126 UV_CONSTRAINT=/docker/cuda-constraints.txt ;; # P100 to H100
    cpu) export UV_TORCH_BACKEND=cpu ;;
    *) echo "VARIANT must be cuda or cpu, not $1" >&2 && exit 64 ;;
esac
python3 -m venv --without-pip /opt/smore
# Compiled now, since a read-only image would compile them again at every start.
/tools/bin/uv pip install --python /opt/smore --no-cache --compile-bytecode -r /docker/requirements.txt
chmod -R a+rX /opt/smore
