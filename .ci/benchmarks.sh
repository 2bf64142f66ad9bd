#!/bin/bash
# Run every script in benchmarks/ at a tiny size, two at a time, so that none falls behind the package.
source "$(dirname "$0")/common.sh"

data=../shared/data
if [[ ! -d $data ]]; then
    echo "Skipped: the benchmarks need the real scans in $data."
    exit 0
fi
apt_install procps

# Prints one line for a script that runs, and all the output of one that does not.
run_tiny() {
    local log=$scratch/${1##*/}.log
    SECONDS=0
    if timeout 170 python "$1" "$data" --tiny >"$log" 2>&1; then
        echo "$1 ran in $SECONDS s"
    else
        printf '%s FAILED with status %s:\n%s\n' "$1" $? "$(<"$log")"
        return 1
    fi
}
export -f run_tiny
export data scratch OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS=1

# A file with no main block is a module that the scripts share.
grep -l '^if __name__ == "__main__":' benchmarks/*.py | xargs -P 2 -I {} bash -c 'run_tiny {}'
