version: "2"

run:
  build-tags: [interop]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [depguard, errorlint, misspell, revive, unconvert]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    depguard:
      # Imports point down this list only: cmd, client, server, worker, coordinator, scheduler,
      # activities, fleet, workflows, query, backends, catalog, sources and tiers, engine, parts,
      # model, internal. Each rule forbids one layer to the layers below it. Tests may import
      # upwards, to exercise the real implementation.
      rules:
        below-cmd:
          files: ["${base-path}/{client,server,worker,coordinator,scheduler,activities,fleet,workflows,query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/cmd
        below-client:
          files: ["${base-path}/{server,worker,coordinator,scheduler,activities,fleet,workflows,query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/client
        below-server:
          files: ["${base-path}/{worker,coordinator,scheduler,activities,fleet,workflows,query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/server
        below-worker:
          files: ["${base-path}/{coordinator,scheduler,activities,fleet,workflows,query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/worker
        below-coordinator:
          files: ["${base-path}/{scheduler,activities,fleet,workflows,query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/coordinator
        below-scheduler:
          files: ["${base-path}/{activities,fleet,workflows,query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/scheduler
        below-activities:
          files: ["${base-path}/{fleet,workflows,query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/activities
        below-fleet:
          files: ["${base-path}/{workflows,query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/fleet
        below-workflows:
          files: ["${base-path}/{query,backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/workflows
        below-query:
          files: ["${base-path}/{backends,catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/query
        below-backends:
          files: ["${base-path}/{catalog,sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/backends
        below-catalog:
          files: ["${base-path}/{sources,tiers,engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/catalog
        below-sources-and-tiers:
          files: ["${base-path}/{engine,parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/sources
            - pkg: github.com/larder-cache/larder/tiers
        below-engine:
          files: ["${base-path}/{parts,model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/engine
        below-parts:
          files: ["${base-path}/{model,internal}/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/parts
        below-model:
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/model
        strategies-without-temporal-or-catalog:
          files: ["${base-path}/activities/strategy/**", "!$test"]
          deny:
            - pkg: go.temporal.io
            - pkg: github.com/larder-cache/larder/fleet
            - pkg: github.com/larder-cache/larder/workflows
            - pkg: github.com/larder-cache/larder/query
            - pkg: github.com/larder-cache/larder/backends
            - pkg: github.com/larder-cache/larder/catalog
        query-uses-tier-interfaces:
          files: ["${base-path}/query/**", "!$test"]
          deny:
            - pkg: github.com/larder-cache/larder/tiers/
        model-without-yaml:
          files: ["${base-path}/model/*.go", "!$test"]
          deny:
            - pkg: go.yaml.in
            - pkg: github.com/larder-cache/larder/model/config
        workflows-build-without-cgo:
          files: ["${base-path}/workflows/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - go.temporal.io/api
            - go.temporal.io/sdk
            - github.com/larder-cache/larder/model
            - github.com/larder-cache/larder/workflows
        temporal-server-in-one-package:
          files: [$all, "!${base-path}/server/embedded/**"]
          deny:
            - pkg: go.temporal.io/server
              desc: only server/embedded runs the server
            - pkg: github.com/temporalio/ui-server
              desc: only server/embedded runs the UI
