#!/bin/bash
# Installed outside the checkout, from a wheel and from a git URL, the package runs its demo.
source "$(dirname "$0")/common.sh"

checkout=$PWD
cd "$scratch"
site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

# The dependencies are borrowed to save time. The image stage installs the declared ones alone.
runs_demo() {
    local venv=$scratch/$1
    python -m venv --without-pip "$venv"
    retry pip --python "$venv/bin/python" install -q --no-deps "$2"
    site_packages "$VENV" >"$(site_packages "$venv")/dependencies.pth"
    "$venv/bin/python" -c 'import smore_bids, sys; assert smore_bids.__file__.startswith(sys.prefix)'
    "$venv/bin/smore" demo "$1-demo" | tee "$1.log"
    grep -q 'Gain over B-spline: +' "$1.log"
    "$venv/bin/smore" slurm "$1-demo/bids" "$1-demo/cluster"
}

retry pip wheel -q --no-deps --wheel-dir dist "$checkout"
runs_demo wheel dist/*.whl
runs_demo git "git+file://$checkout"
