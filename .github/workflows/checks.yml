name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        stage: [lint, test, slurm, package]
    # The stages install Debian's packages, and the fault tests make namespaces.
    container:
      image: python:3.11.14-bookworm
      options: --init --cap-add SYS_ADMIN --security-opt seccomp=unconfined --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run install ${{ matrix.stage }}

  # In place of the image stage: the real base, built and run by Docker.
  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        variant: [cuda, cpu]
    steps:
      - uses: actions/checkout@v4
      - name: Make room for the CUDA libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Build
        run: >
          docker build --tag smore-bids --build-arg VARIANT=${{ matrix.variant }}
          --build-arg REVISION="$GITHUB_SHA" --build-arg SOURCE="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: Run a dataset as a nameless user, read-only and offline
        run: |
          docker run --rm smore-bids --version
          docker run --rm --read-only --network none --user 54321:54321 \
            --tmpfs /data:mode=777 --volume "$PWD/docker/smoke-test.sh:/smoke-test.sh:ro" \
            --entrypoint sh smore-bids /smoke-test.sh /data
