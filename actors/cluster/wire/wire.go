// Package wire is the format of calls between nodes.
package wire

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.76.0 generate
