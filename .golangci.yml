version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - gosec
    - intrange
    - loggercheck
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - nilnil
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    depguard:
      rules:
        # Imports run one way: cmd, api, actors, persistence, internal/visit.
        # Tests may start the whole service, so these rules leave them out.
        api:
          files: ["${config-path}/api/**", "!$test"]
          deny:
            - { pkg: footprints/client, desc: the server does not depend on its client }
        actors:
          files: ["${config-path}/actors/**", "!$test"]
          deny:
            - { pkg: footprints/api, desc: imports run from api to actors }
            - { pkg: footprints/client, desc: the server does not depend on its client }
        # Within actors too: each rule lists what its packages may take from the others.
        below-actors:
          files: ["${config-path}/actors/*/**", "!$test"]
          deny:
            - { pkg: footprints/actors$, desc: the node imports its parts }
            - { pkg: footprints/actors/owner, desc: only the node imports the owner }
        state-machines:
          files: ["${config-path}/actors/{space,command,recent,window}/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - footprints/actors/command
            - footprints/actors/recent
            - footprints/actors/window
            - footprints/internal/visit
            - google.golang.org/protobuf
        host-and-placement:
          files: ["${config-path}/actors/{host,placement}/**", "!$test"]
          deny:
            - { pkg: footprints/actors, desc: these know nothing of spaces or of the node }
        persistence:
          files: ["${config-path}/persistence/**", "${config-path}/migrations/**", "!$test"]
          deny:
            - { pkg: footprints/api, desc: imports run from api to persistence }
            - { pkg: footprints/actors, desc: imports run from actors to persistence }
            - { pkg: footprints/client, desc: the server does not depend on its client }
        standard-library-only:
          files: ["${config-path}/client/**", "${config-path}/internal/visit/**", "!$test"]
          list-mode: strict
          allow: [$gostd]
        sql:
          files:
            - $all
            - "!$test"
            - "!${config-path}/{persistence,migrations,bench}/**"
            - "!${config-path}/internal/{localpg,testkit}/**"
            - "!${config-path}/internal/importer/remote/**" # reads other programs' databases
          deny:
            - { pkg: database/sql, desc: SQL lives in persistence and migrations }
            - { pkg: github.com/jackc/pgx, desc: SQL lives in persistence and migrations }
            - { pkg: github.com/pressly/goose, desc: SQL lives in persistence and migrations }
        http:
          files:
            - $all
            - "!$test"
            - "!${config-path}/{api,client,bench,demo}/**"
            - "!${config-path}/internal/testkit/**"
          deny:
            - { pkg: net/http, desc: HTTP lives in api and client }
            - { pkg: github.com/go-chi/chi, desc: HTTP lives in api and client }
        protoactor:
          files: [$all, "!${config-path}/actors/**"]
          deny:
            - { pkg: github.com/asynkron/protoactor-go, desc: Proto.Actor stays under actors }
    errcheck:
      exclude-functions:
        - (*github.com/jackc/pgx/v5.Conn).Close
        - (*github.com/jackc/pgx/v5/pgconn.PgConn).Close
        - (github.com/jackc/pgx/v5.Tx).Rollback
    gocritic:
      disabled-checks: [appendAssign] # buffers are reused on purpose
    gosec:
      excludes:
        - G103 # flags every use of unsafe, which its import already shows
        - G104 # errcheck does this
        - G115 # flags every integer conversion
        - G404 # seeded tests and jitter want math/rand
        # Programs and files are named by the operator, never by a request.
        - G204
        - G304
        - G702
        - G703
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - { name: exported, disabled: true } # a comment is for what the name cannot say
        - { name: file-length-limit, arguments: [{ max: 400 }] }

  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go$
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [footprints]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
