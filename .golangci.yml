version: "2"

run:
  build-tags: [conformance, chaos, compat]
  timeout: 10m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errchkjson
    - errorlint
    - exhaustive
    - forcetypeassert
    - funlen
    - gocognit
    - gocritic
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - sloglint
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        only-statestore-knows-redis:
          files: ["!**/statestore/**", "!**/redistest/**", "!$test"]
          deny:
            - pkg: github.com/redis/go-redis
              desc: add a typed method to statestore instead
        only-app-joins-the-layers:
          files: ["!**/internal/app/**"]
          deny:
            - pkg: example.com/breakwater/internal/request/layer
              desc: a layer knows only package call and its next handler; join layers in internal/app/gateway.go
        the-contract-stands-alone:
          files: ["**/internal/request/call/**", "!$test"]
          deny:
            - pkg: example.com/breakwater/internal/request/
              desc: package call is imported by the request path, and imports none of it
    exhaustive:
      default-signifies-exhaustive: true
      explicit-exhaustive-map: true
    funlen:
      lines: 70
      statements: 50
    gocognit:
      min-complexity: 25
    gosec:
      # The taint rules give different findings for the same code from one run to the next.
      excludes: [G701, G702, G703, G704, G705, G706, G707, G708, G709, G710]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [encoded-compare] # messages have to match byte for byte
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests run programs, read files and seed randomness on purpose.
      - path: _test\.go|internal/testing/
        linters: [gosec, forcetypeassert]

issues:
  max-same-issues: 0
  max-issues-per-linter: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [example.com/breakwater]
