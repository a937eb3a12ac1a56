version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
  settings:
    gocognit:
      min-complexity: 40
    govet:
      enable: [nilness, sortslice, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
        - name: dot-imports
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # Every name that users see has a doc comment; internal ones have one where it helps.
      - path: (^|/)internal/
        linters: [revive]
        text: should have comment
      # The rest are false alarms. unused cannot follow a type embedded through an alias,
      - linters: [unused]
        text: (type|field) (holder|handle) is unused
      # nor unexported methods that are called through a generic interface.
      - path: ^internal/cpu/convolve/
        linters: [unused]
      # staticcheck does not see that fail.With never returns.
      - linters: [staticcheck]
        text: ^SA5011
      # Under purego the vector kernels are stubs that panic, so loops over them seem never to turn.
      - path: ^internal/cpu/spatial/
        linters: [staticcheck]
        text: ^SA400[68]
      # cgo's pointer checks compare 0 with 0.
      - path: ^(cuda/internal/driver|dist/internal/mpi)/
        linters: [gocritic]
        text: ^dupSubExpr

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nn/nn]
