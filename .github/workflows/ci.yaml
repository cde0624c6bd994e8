name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    # .ci/run needs Debian's packages. --init reaps the processes that tests kill.
    container:
      image: golang:1.26-bookworm
      options: --init
    timeout-minutes: 30
    steps:
      - run: apt-get update -qq && apt-get install -y -qq bzip2
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the compatibility test builds released commits
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: .ci/run
