version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12]
    out: .
    opt: paths=source_relative
  - local: [go, run, github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.1]
    out: .
    opt: [paths=source_relative, features=marshal+unmarshal+unmarshal_unsafe+size]
