#!/bin/bash
# The environment of the README's test command, and the linters.
source "$(dirname "$0")/common.sh"

python3 -m venv "$VENV"
retry "$VENV/bin/pip" install -q -e ".[test,lint]"
