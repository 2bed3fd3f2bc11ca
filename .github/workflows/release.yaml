# A tag such as v1.2.3 publishes both images and the chart under ghcr.io/<the repository's owner>.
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

  # The chart goes last, so that it never names an image that is missing.
  publish:
    needs: [package, images]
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
