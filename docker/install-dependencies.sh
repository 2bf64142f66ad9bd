#!/bin/sh
# Part of the image build: put the locked dependencies in /opt/smore, with PyTorch for cuda or cpu.
set -eu
case $1 in
    cuda) ;; # PyTorch's default build on Linux
    cpu) export UV_TORCH_BACKEND=cpu ;;
    *) echo "VARIANT must be cuda or cpu, not $1" >&2 && exit 64 ;;
esac
python3 -m venv --without-pip /opt/smore
# Compiled now, since a read-only image would compile them again at every start.
/tools/bin/uv pip install --python /opt/smore --no-cache --compile-bytecode -r /docker/requirements.txt
chmod -R a+rX /opt/smore
