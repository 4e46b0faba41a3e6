name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    uses: ./.github/workflows/tests.yml

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      matrix:
        system: [windows, linux]
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - name: Build the package, install it and use it
        run: sudo env "PATH=$PATH" packaging/${{ matrix.system }}/test
      - uses: actions/upload-artifact@v4
        with:
          name: package-${{ matrix.system }}
          path: dist/
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: screenshots-${{ matrix.system }}
          path: build/screenshots/

  # The one place where the installer meets real Windows.
  install-on-windows:
    needs: packages
    runs-on: windows-2025
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: package-windows
      - shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          $folder = "$env:LOCALAPPDATA\Programs\Loadscope"
          Start-Process (Get-Item Loadscope-*-Setup.exe).FullName /S -Wait
          foreach ($mode in "mmap", "none", "dio") {
            & "$folder\loadscope.exe" load -dev none --load-mode $mode --cold --verify
          }
          Start-Process "$folder\Uninstall.exe" /S -Wait
          if (Test-Path $folder) { throw "The uninstaller left $folder behind." }

  draft:
    if: github.ref_type == 'tag'
    needs: [tests, install-on-windows]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: package-*
          merge-multiple: true
          path: dist
      - name: Check that the tag names this version
        run: test -f "dist/Loadscope-${GITHUB_REF_NAME#v}-Setup.exe"
      - run: pipx run build
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
