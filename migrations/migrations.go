// Package migrations embeds the numbered SQL migrations. One that has been released never changes.
package migrations

import "embed"

// Files holds the migrations, in goose's format.
//
//go:embed *.sql
var Files embed.FS
