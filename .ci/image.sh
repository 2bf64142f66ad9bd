#!/bin/bash
# Build the Dockerfile with no engine and no image registry, on a stand-in base, and run a dataset in it.
source "$(dirname "$0")/common.sh"

apt_install buildah mmdebstrap debian-archive-keyring
export BUILDAH_ISOLATION=chroot
buildah=(buildah --root "$scratch/storage" --runroot "$scratch/run")
clean_up() { "${buildah[@]}" rm --all >/dev/null && umount -q "$scratch/storage/overlay"; }

# The build installs from these wheels, so it needs nothing of this machine's network settings.
retry pip wheel -q --wheel-dir "$scratch/wheels" -r docker/requirements.txt -r docker/build-requirements.txt
printf 'no-index = true\nfind-links = ["/wheels"]\n' >"$scratch/wheels/uv.toml"

# Like python:slim, it is Debian with Python and the C++ library.
retry mmdebstrap --quiet --variant=extract --include=python3-venv,libstdc++6,dash,coreutils,findutils \
    bookworm "$scratch/base.tar"
base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$scratch/base.tar" /
"${buildah[@]}" config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --env UV_CONFIG_FILE=/wheels/uv.toml \
    --env PIP_NO_INDEX=1 --env PIP_FIND_LINKS=/wheels "$base"
"${buildah[@]}" commit --quiet --rm "$base" stand-in

unshare --net "${buildah[@]}" bud --pull-never --volume "$scratch/wheels:/wheels:ro" \
    --build-arg BASE_IMAGE=localhost/stand-in --build-arg VARIANT=cpu --tag smore-bids .

# A uid with no name, no network, and nothing to write to but the data.
container=$("${buildah[@]}" from --pull-never smore-bids)
install -d -m 777 "$scratch/data"
install -d -m 555 "$scratch/locked"
install -m 644 docker/smoke-test.sh "$scratch"
unshare --net "${buildah[@]}" run --user 54321:54321 --volume "$scratch/data:/data" \
    --volume "$scratch/locked:/tmp:ro" --volume "$scratch/locked:/var/tmp:ro" \
    --volume "$scratch/smoke-test.sh:/smoke-test.sh:ro" "$container" sh /smoke-test.sh /data
