# shellcheck shell=bash
# What the stages share. Set VENV to run one in another environment than the checkout's .venv.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
umask 022

VENV=${VENV:-$PWD/.venv}
PATH=$VENV/bin:$PATH:/usr/sbin:/sbin
scratch=$(mktemp -d)
chmod 755 "$scratch"

# A stage that starts or mounts something redefines this.
clean_up() { :; }
trap 'clean_up || true; rm -rf --one-file-system "$scratch"' EXIT

# Downloads fail now and then, which says nothing about the project.
retry() {
    "$@" || { sleep 10 && "$@"; } || { sleep 30 && "$@"; }
}

apt_install() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) == installed ]] && return
    # One unreachable source must not stop the others; a package that is then missing fails below.
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive retry apt-get install -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}
