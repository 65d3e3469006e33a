version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    generated: lax
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/jobgpumonitor/jgm]
