name: Tools
description: Installs the versions of Rust, Node and Python that the workflows use
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt --no-self-update
        rustup default 1.95.0
    - uses: actions/setup-node@v6
      with:
        node-version: 24
        package-manager-cache: false
    - uses: actions/setup-python@v6
      with:
        python-version: "3.13"
