version: "2"
run:
  timeout: 15m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    gocritic:
      disabled-checks:
        - dupSubExpr # fires on the code that cgo generates, and staticcheck has the same check
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
  exclusions:
    generated: lax
    presets:
      - std-error-handling
    paths:
      - web/node_modules
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - ringside
