# A tag such as v1.2.3 publishes. Started by hand, it only builds and checks. See packaging/README.md.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - run: python packaging/release.py ${{ matrix.target }}
      - run: python -m pip install -r tests/interop/packages/requirements.txt
      - run: python tests/interop/packages/check.py dist
      - uses: actions/upload-artifact@v5
        with:
          name: target-${{ matrix.target }}
          if-no-files-found: error
          path: |
            dist/*-${{ matrix.target }}.*
            dist/tokenledger-*.whl
            dist/tokenledger-*-x64-*.tgz
            dist/tokenledger-*-arm64-*.tgz

  gather:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - uses: actions/download-artifact@v6
        with:
          pattern: target-*
          merge-multiple: true
          path: dist
      - run: python packaging/release.py --gather
      - name: The tag names this version
        if: github.event_name == 'push'
        run: test -f "dist/tokenledger-${GITHUB_REF_NAME#v}.tgz"
      - run: python -m pip install -r tests/interop/packages/requirements.txt
      - run: python tests/interop/packages/check.py dist
      - uses: actions/upload-artifact@v5
        with:
          name: release
          if-no-files-found: error
          path: dist

  github:
    if: github.event_name == 'push'
    needs: gather
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: release
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}

  npm:
    if: github.event_name == 'push'
    needs: gather
    runs-on: ubuntu-24.04
    environment: npm
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: release
          path: dist
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - name: Publish the launcher after the packages that it needs
        run: |
          for package in ./dist/tokenledger-[a-z]*.tgz ./dist/tokenledger-[0-9]*.tgz; do
            npm publish "$package" --access public --provenance
          done

  pypi:
    if: github.event_name == 'push'
    needs: gather
    strategy:
      fail-fast: false
      matrix:
        project: [tokenledger, tokenledger_otel]
    runs-on: ubuntu-24.04
    environment: pypi-${{ matrix.project }}
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: release
          path: release
      - run: mkdir dist && mv release/${{ matrix.project }}-*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
