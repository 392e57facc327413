name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      # scripts/setup.sh knows Debian 12's packages, and each release of clippy has new lints.
      image: rust:1.95-bookworm
      # The tests make namespaces and mounts, leave orphans for an init to reap, and map segments of 2 GiB.
      options: --privileged --init --shm-size 12g
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # scripts/setup.sh gets RabbitMQ with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
