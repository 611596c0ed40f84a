version: "3"

vars:
  GOLANGCI_LINT: github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
  WORKFLOWCHECK: go.temporal.io/sdk/contrib/tools/workflowcheck@v0.6.0
  NFPM: github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
  # Without debug data, a binary this large links in half the time.
  LINK: -ldflags='-s -w'

env:
  LARDER_TEST_BINARY: "{{.ROOT_DIR}}/bin/larder"

tasks:
  default:
    silent: true
    cmd: '"{{.TASK_EXE}}" --list'

  build:
    desc: Build bin/larder
    run: once
    cmd: go build {{.LINK}} -o bin/larder ./cmd/larder

  servers:
    desc: Install the servers that the tests need and this machine lacks
    run: once
    cmd: go run ./testenv/install

  test:
    desc: Run the tests on real servers; arguments after -- go to `go test`
    cmds:
      - task: servers
      - task: build
      # The cache of results cannot see a change in the binary or in a server.
      - go test {{.LINK}} -count=1 -timeout 40m ./... {{.CLI_ARGS}}

  test:versions:
    desc: Run the suites of the sources and the database tier on PostgreSQL 15 and 18 and on MySQL 8.4. It needs micromamba
    vars:
      TEST: go test {{.LINK}} -count=1 -timeout 20m
    cmds:
      - task: servers
      - LARDER_TEST_POSTGRES=18 LARDER_TEST_MYSQL=8.4 {{.TEST}} ./sources/postgres ./sources/mysql ./tiers/database {{.CLI_ARGS}}
      # `test` uses the installed PostgreSQL, which may be any version.
      - LARDER_TEST_POSTGRES=15 {{.TEST}} ./sources/postgres {{.CLI_ARGS}}

  test:race:
    desc: Run the race detector; `task test:race PACKAGES=./query` selects other packages
    vars:
      # The race detector recompiles every dependency. The default therefore omits the packages whose
      # tests link Temporal's server (scheduler, server, e2e) or the lake's libraries (tiers/lake,
      # backends, query, server/pgwire).
      DEFAULT_PACKAGES: >-
        ./catalog ./engine ./internal/lategc ./internal/periodic ./internal/prepared ./query/stream ./scheduler/events
        ./server/auth ./sources ./sources/mysql ./sources/postgres ./tiers/database ./tiers/memory
    cmds:
      - task: servers
      - go test -race {{.LINK}} -vet=off -count=1 -timeout 30m {{.PACKAGES | default .DEFAULT_PACKAGES}} {{.CLI_ARGS}}

  fuzz:
    desc: Run each fuzz target for 30s; `task fuzz TIME=10m TARGET=Copy` runs those that match for longer
    cmds:
      - task: servers
      - |
        grep -ro --include='*_fuzz_test.go' '^func Fuzz\w*' . | grep -e '{{.TARGET}}' | while IFS=': ' read -r file _ target; do
          go test {{.LINK}} -run '^$' -fuzz "^$target\$" -fuzztime {{.TIME | default "30s"}} -fuzzminimizetime 100x "$(dirname "$file")" </dev/null || exit
        done

  test:interop:
    desc: Run the tests with external programs, which micromamba and npm install
    vars:
      PACKAGES:
        sh: grep -rl --include='*_test.go' '^func TestInterop' . | xargs -n 1 dirname | sort -u | xargs
    cmds:
      - task: servers
      - task: build
      - go test {{.LINK}} -count=1 -timeout 40m -tags interop -run '^TestInterop' {{.PACKAGES}} {{.CLI_ARGS}}

  lint:
    desc: Check style, import order and the determinism of workflows
    cmds:
      - go vet -tags interop ./...
      - go run {{.GOLANGCI_LINT}} run
      - go run {{.WORKFLOWCHECK}} -test=false ./workflows/...

  fleet:
    desc: Start a fleet of local processes, until it is interrupted. It needs micromamba
    cmds:
      - task: servers
      - task: build
      - go run {{.LINK}} ./testenv/fleet/run {{.CLI_ARGS}}

  chaos:
    desc: Run such a fleet through freezes that reach each timeout, and 200 faults; `task chaos -- -faults 21 -seed 7` is shorter
    cmds:
      - task: servers
      - task: build
      - go run {{.LINK}} ./testenv/chaos {{.CLI_ARGS}}

  bench:
    desc: Run the benchmarks beside their peers; `task bench -- NAME` runs one
    cmds:
      - task: servers
      - task: build
      - go run ./bench {{.CLI_ARGS}}

  package:
    desc: Build a stripped archive and a .deb in dist/; `task package VERSION=1.2.0` names the version
    vars:
      # A commit with no tag sorts before every release, and after older commits.
      OF_COMMIT:
        sh: git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=0.0.0-%cd.g%h
      RELEASE: '{{.VERSION | default .OF_COMMIT | trimPrefix "v"}}'
      NAME: larder_{{.RELEASE}}_{{OS}}_{{ARCH}}
    cmds:
      - rm -rf dist && mkdir -p dist/larder/completions
      - go build -ldflags='-s -w -X github.com/larder-cache/larder/internal/build.stamped=v{{.RELEASE}}' -o dist/larder/larder ./cmd/larder
      - for: [bash, zsh, fish]
        cmd: dist/larder/larder completion {{.ITEM}} > dist/larder/completions/larder.{{.ITEM}}
      - dist/larder/larder schema > dist/larder/larder.schema.json
      # Only what git tracks: an example that was tried has a data directory, with its token.
      - git ls-files -z LICENSE README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md docs examples | xargs -0 cp --parents -t dist/larder
      - cp deploy/systemd/larder.service dist/larder
      - tar -C dist --owner=0 --group=0 --transform 's,^larder,{{.NAME}},' -czf dist/{{.NAME}}.tar.gz larder
      - >-
        VERSION={{.RELEASE}} ARCH={{ARCH}} GLIBC="$(getconf GNU_LIBC_VERSION | cut -d ' ' -f 2)"
        go run {{.NFPM}} package --config deploy/package/nfpm.yaml --packager deb --target dist/{{.NAME}}.deb
      - rm -r dist/larder
      - cd dist && sha256sum larder_* > SHA256SUMS

  test:package:
    desc: Build the packages, and run the demo and the manual's commands with the binary of the .deb
    cmds:
      - task: servers
      - task: package
      - defer: rm -rf dist/unpacked
      - dpkg-deb --extract dist/*.deb dist/unpacked
      - LARDER_TEST_BINARY="$PWD/dist/unpacked/usr/bin/larder" go test {{.LINK}} -count=1 -run 'Demo|Manual' ./e2e
