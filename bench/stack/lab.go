// Package stack builds, starts and meters the programs under test. It needs Linux.
package stack

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"footprints/internal/localpg"
)

// Options say what a Lab runs, and where.
type Options struct {
	// Dir is the parent of the lab's folder. The default is in the checkout, as /tmp may be memory, where a sync is free.
	Dir string
	// Binary is a prebuilt footprints to use instead of building one.
	Binary string
	// Flags are added to every `footprints serve`.
	Flags []string
}

// Lab is a scratch folder and the one Postgres that all stacks use in turn. It is for one goroutine.
type Lab struct {
	Dir       string
	options   Options
	root      string
	postgres  *localpg.Process
	databases int
	built     map[string]string // binaries by package
}

// Open starts Postgres, with the settings of the product's private one.
func Open(ctx context.Context, options Options) (*Lab, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "footprints").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the checkout (run the benchmark from its bench folder): %w", err)
	}
	l := &Lab{options: options, root: strings.TrimSpace(string(root)), built: map[string]string{}}
	parent := filepath.Join(l.root, ".cache", "bench")
	if options.Dir != "" {
		if parent, err = filepath.Abs(options.Dir); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(parent, 0o750); err != nil {
		return nil, err
	}
	if l.Dir, err = os.MkdirTemp(parent, "run"); err != nil {
		return nil, err
	}
	l.postgres, err = localpg.Launch(ctx, localpg.Config{
		Dir: filepath.Join(l.Dir, "pg"), Settings: localpg.Settings(), Throwaway: true, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(l.Dir))
	}
	return l, nil
}

// Close ends Postgres and deletes the lab's folder.
func (l *Lab) Close() {
	l.postgres.Crash()
	_ = os.RemoveAll(l.Dir)
}

// Command prepares a run of footprints on a database.
func (l *Lab) Command(ctx context.Context, db *Database, args ...string) (*exec.Cmd, error) {
	binary := l.options.Binary
	if binary == "" {
		var err error
		if binary, err = l.build(ctx, ".", "./cmd/footprints"); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	// Settings left in the caller's shell must not change what is measured.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "FOOTPRINTS_") })
	cmd.Env = append(cmd.Env, "DATABASE_URL="+db.URL)
	return cmd, nil
}

func (l *Lab) build(ctx context.Context, module, pkg string) (string, error) {
	if binary, ok := l.built[pkg]; ok {
		return binary, nil
	}
	binary := filepath.Join(l.Dir, filepath.Base(pkg))
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", binary, pkg)
	cmd.Dir = filepath.Join(l.root, module)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	l.built[pkg] = binary
	return binary, nil
}
