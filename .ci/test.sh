#!/bin/bash
# The README's test command. With CI set, the fault tests fail where they would skip.
source "$(dirname "$0")/common.sh"

apt_install chromium
CI=true "$VENV/bin/pytest" -n 2
