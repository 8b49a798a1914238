name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    container:
      image: debian:bookworm
      # Real kubelets run in mount and network namespaces of their own.
      options: --privileged --init
    steps:
      # Without git the checkout is no repository, and .ci/install-check installs from one.
      - name: Install git
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends git ca-certificates
          git config --global safe.directory '*'
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run
