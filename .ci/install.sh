#!/bin/bash
# The environment of the README's test command, and the linters, at the versions that docker/lock.sh pinned.
source "$(dirname "$0")/common.sh"

python3 -m venv "$VENV"
retry "$VENV/bin/pip" install -q -c docker/dev-constraints.txt -e ".[test,lint]"
