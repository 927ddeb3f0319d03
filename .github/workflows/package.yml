name: package

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    strategy:
      matrix:
        python: ["3.11", "3.x"]  # the oldest that we support, and the newest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          check-latest: true
      - name: Build the wheel from the source archive, and check both
        run: |
          python -m pip install --quiet build twine
          python -m build
          python -m twine check --strict dist/*
      - name: Check that Alpine needs no compiler
        run: |
          for arch in x86_64 aarch64; do
            pip download --quiet --only-binary=:all: --dest "$RUNNER_TEMP/alpine" \
              --platform "musllinux_1_2_$arch" --platform "musllinux_1_1_$arch" dist/*.whl
          done
      - name: Try the wheel in a clean environment, away from the checkout
        run: |
          python -m venv "$RUNNER_TEMP/clean"
          export PATH="$RUNNER_TEMP/clean/bin:$PATH"
          pip install --quiet dist/*.whl
          pip check
          cd "$RUNNER_TEMP"
          gitopsmith --version
          for engine in fleet argocd; do
            gitopsmith init "$engine" --defaults --data engine="$engine" \
              --data repo=https://git.example.com/shop.git
            gitopsmith generate --check -f "$engine"
            gitopsmith lint "$engine"
            gitopsmith report -f "$engine" -o "$engine.html"
          done
