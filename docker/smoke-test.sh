#!/bin/sh
# Runs inside a built image: make a small BIDS dataset in the folder $1, and take it through both levels.
set -eu
test "$(id -u)" != 0
test "$PYTHONNOUSERSITE" = 1
unreadable=$(find /opt/smore ! -type l ! -perm -o=r)
test -z "$unreadable"

mkdir -p "$1/bids/sub-01/anat"
echo '{"Name": "smoke test", "BIDSVersion": "1.10.1"}' >"$1/bids/dataset_description.json"
python - "$1/bids/sub-01/anat/sub-01_T2w.nii.gz" <<'PYTHON'
import sys
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate

simulate(head_phantom((48, 48, 48)), k=4).scan.to_filename(sys.argv[1])
PYTHON

# With the PATH of a login shell, which Boutiques uses.
PATH=/usr/local/bin:/usr/bin:/bin smore-bids "$1/bids" "$1/out" participant --preset fast --steps 2
smore-bids "$1/bids" "$1/out" group

python - "$1/out" <<'PYTHON'
import json, sys
from pathlib import Path
import nibabel

out = Path(sys.argv[1])
assert nibabel.load(out / "sub-01/anat/sub-01_desc-smore_T2w.nii.gz").shape == (48, 48, 48)
assert json.loads((out / "sub-01/anat/sub-01_desc-smore_T2w.json").read_text())["BiasFieldRestored"]
assert (out / "sub-01.html").is_file() and (out / "group_report.html").is_file()
PYTHON
echo "The image ran a dataset as uid $(id -u)"
