#!/bin/bash
# The environment of the README's test command, and the linters.
source "$(dirname "$0")/common.sh"

python3 -m venv "$VENV"
retry "$VENV/bin/pip" install -q torch==2.13.0 -e ".[test,lint]"
