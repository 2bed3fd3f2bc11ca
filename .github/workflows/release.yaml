# A tag such as v1.2.3 publishes both images and the chart under ghcr.io/<the repository's owner>, and attaches
# the kubectl plugin to a release of that name.
name: Release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
permissions:
  contents: read
defaults:
  run: {shell: bash}

jobs:
  # First, so that a tag that does not match the sources publishes nothing.
  package:
    runs-on: ubuntu-24.04
    outputs:
      registry: ${{ steps.names.outputs.registry }}
      version: ${{ steps.names.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - id: names
        run: |
          # Registries take only lower case.
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,} version=${GITHUB_REF_NAME#v}
          .github/package-chart "$registry" "$version" "$RUNNER_TEMP"
          printf 'registry=%s\nversion=%s\n' "$registry" "$version" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: ${{ runner.temp }}/homelab-*.tgz
          if-no-files-found: error

  # Each on a machine of its architecture: Rust takes hours to build under emulation.
  images:
    needs: package
    strategy:
      matrix:
        arch: [amd64, arm64]
    runs-on: ${{ matrix.arch == 'arm64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    permissions: {contents: read, packages: write}
    env:
      REGISTRY: ${{ needs.package.outputs.registry }}
      TAG: ${{ needs.package.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: make images REGISTRY="$REGISTRY" VERSION="$TAG" BUILD_FLAGS="--label=org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: for program in homelab-csi homelab-operator; do docker run --rm "$REGISTRY/$program:$TAG" --version; done
      - env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for program in homelab-csi homelab-operator; do docker push "$REGISTRY/$program:$TAG"; done

  # The Linux programs are static, so that they run on any distribution.
  plugin:
    needs: package
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {platform: darwin-amd64, runner: macos-15, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal --target "$TARGET"
          cargo "+$rust" build --locked --release --package homelab-cli --target "$TARGET"
      # The Intel program for macOS is built on an ARM machine, which may be unable to run it.
      - if: matrix.platform != 'darwin-amd64'
        run: |
          "target/$TARGET/release/kubectl-homelab" --version
      # kubectl runs the link to complete the plugin's arguments.
      - run: |
          cp LICENSE "target/$TARGET/release/"
          cd "target/$TARGET/release"
          ln -s kubectl-homelab kubectl_complete-homelab
          tar -czf "$RUNNER_TEMP/kubectl-homelab-$PLATFORM.tar.gz" kubectl-homelab kubectl_complete-homelab LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: plugin-${{ matrix.platform }}
          path: ${{ runner.temp }}/kubectl-homelab-*.tar.gz
          if-no-files-found: error

  # The chart goes last, so that it never names an image that is missing.
  publish:
    needs: [package, images, plugin]
    runs-on: ubuntu-24.04
    permissions: {packages: write}
    env:
      REGISTRY: ${{ needs.package.outputs.registry }}
      VERSION: ${{ needs.package.outputs.version }}
    steps:
      - uses: actions/download-artifact@v4
        with: {name: chart}
      - env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for image in "$REGISTRY"/homelab-{csi,operator}:"$VERSION"; do
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
          helm push "homelab-$VERSION.tgz" "oci://$REGISTRY/charts"

  # A release may have been written by hand before its tag was pushed, so one is made only if there is none.
  release:
    needs: publish
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    env:
      GH_REPO: ${{ github.repository }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with: {pattern: plugin-*, merge-multiple: true}
      - run: |
          sha256sum kubectl-homelab-*.tar.gz >kubectl-homelab.sha256
          flags=(--verify-tag --generate-notes)
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          gh release view "$GITHUB_REF_NAME" >/dev/null || gh release create "$GITHUB_REF_NAME" "${flags[@]}"
          gh release upload "$GITHUB_REF_NAME" kubectl-homelab-*.tar.gz kubectl-homelab.sha256 --clobber
