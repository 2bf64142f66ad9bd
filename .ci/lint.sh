#!/bin/bash
source "$(dirname "$0")/common.sh"

ruff check .
ruff format --check .
mypy
lint-imports --no-cache
hadolint Dockerfile
shellcheck --external-sources --source-path=SCRIPTDIR .ci/run .ci/*.sh docker/*.sh
