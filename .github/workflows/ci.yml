name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  # Everything, with the real agent clients and the crash tests, which need Linux.
  everything:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        # The upgrade test builds the released commits.
        with: { fetch-depth: 0 }
      - uses: actions/setup-node@v4
        # Pi and Qwen Code need it.
        with: { node-version: 22 }
      - name: Allow the user namespaces that isolate the clients
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run

  # Ahead-of-time compilation cannot cross-compile, so each platform builds on its own runner.
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - if: runner.os == 'macOS'
        run: brew install tmux jq
      - run: npm test
      - run: npm run release -- --base-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/v$(node -p 'require("./package.json").version')"
      - name: Install the release, and verify its signature
        run: |
          sh dist/release/install.sh --from dist/release --to "$RUNNER_TEMP/bin" --no-setup
          [ "$RUNNER_OS" != macOS ] || codesign --verify --strict --verbose "$RUNNER_TEMP/bin/crosstalk"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/release

  publish:
    if: github.ref_type == 'tag'
    needs: [everything, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { path: builds }
      - name: Gather the archives under one list of checksums
        run: |
          mkdir release
          cp builds/*/*.tar.gz builds/ubuntu-24.04/*.mjs builds/ubuntu-24.04/install.sh release/
          cd release
          test -f "crosstalk-${GITHUB_REF_NAME#v}-linux-x64.tar.gz"
          sha256sum -- *.tar.gz *.mjs install.sh > checksums.txt
      - run: gh release create "$GITHUB_REF_NAME" release/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
