# The Debian package. `task package` fills dist/larder and sets the variables.
name: larder
version: ${VERSION}
arch: ${ARCH}
section: database
priority: optional
maintainer: The larder project
homepage: https://github.com/larder-cache/larder
license: Apache-2.0
description: |-
  cache engine for analytical data
  larder caches data from slow or unreliable sources in fast storage, refreshes
  the caches, and serves PostgreSQL-compatible SQL from them.
depends:
  # DuckDB is linked against the libraries of the machine that builds it.
  - libc6 (>= ${GLIBC})
  - libgcc-s1
  - libstdc++6
recommends:
  - ca-certificates
  # For sources in a locale whose order is not built in, such as sv_SE.
  - locales
umask: 0o022
contents:
  - {src: dist/larder/larder, dst: /usr/bin/larder}
  - {src: dist/larder/larder.service, dst: /lib/systemd/system/larder.service}
  - {src: deploy/package/larder.yaml, dst: /etc/larder/larder.yaml, type: config|noreplace, file_info: {mode: 0o644}}
  - {src: deploy/package/environment, dst: /etc/larder/environment, type: config|noreplace, file_info: {mode: 0o600}}
  - {src: dist/larder/larder.schema.json, dst: /usr/share/larder/larder.schema.json}
  - {src: dist/larder/completions/larder.bash, dst: /usr/share/bash-completion/completions/larder}
  - {src: dist/larder/completions/larder.zsh, dst: /usr/share/zsh/vendor-completions/_larder}
  - {src: dist/larder/completions/larder.fish, dst: /usr/share/fish/vendor_completions.d/larder.fish}
  - {src: dist/larder/LICENSE, dst: /usr/share/doc/larder/copyright}
  - {src: dist/larder/README.md, dst: /usr/share/doc/larder/README.md}
  - {src: dist/larder/CHANGELOG.md, dst: /usr/share/doc/larder/CHANGELOG.md}
  - {src: dist/larder/CONTRIBUTING.md, dst: /usr/share/doc/larder/CONTRIBUTING.md}
  - {src: dist/larder/SECURITY.md, dst: /usr/share/doc/larder/SECURITY.md}
  - {src: dist/larder/docs, dst: /usr/share/doc/larder/docs, type: tree}
  - {src: dist/larder/examples, dst: /usr/share/doc/larder/examples, type: tree}
