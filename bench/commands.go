package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"footprints/bench/load"
	"footprints/bench/stack"
)

var importID = regexp.MustCompile(`(?m)^import id: (\S+)$`)

// unflushed is how many visits a killed server leaves in its journal.
func (s subject) unflushed() int { return min(s.visitors, 100_000) }

// timeCommands runs the commands beside a server, on its database as it stands.
func (b *bench) timeCommands(ctx context.Context, live *stack.Stack, s subject, into *timings) error {
	progress("timing the commands")
	for _, args := range [][]string{{"version"}, {"migrate", "status"}, {"migrate", "up"}} {
		into.time(strings.Join(args, " "), s, 5, func() error { return b.footprints(ctx, live.Database, nil, args...) })
	}
	rows, err := live.Database.Entries(ctx)
	if err != nil {
		return err
	}
	dump, err := os.Create(filepath.Join(b.Dir, "export.jsonl"))
	if err != nil {
		return err
	}
	defer func() { _ = dump.Close() }()
	// Everything is flushed, so the export's fixed wait for running servers would only hide its own time.
	if into.time("export --wait 0s", s, 1, func() error { return b.footprints(ctx, live.Database, dump, "export", "--wait", "0s") }) {
		if err := b.timeImport(ctx, "an export", []string{dump.Name()}, rows, s, into, "migrate down --yes", "migrate up"); err != nil {
			return err
		}
	}
	csv := filepath.Join(b.Dir, "visits.csv")
	if err := writeRows(csv, "space_id,visitor_id,visitor_name,visited_at", s.visitors, s.row); err != nil {
		return err
	}
	if err := b.timeImport(ctx, "a CSV file", []string{csv}, int64(s.visitors), s, into, "import --list", "import --undo ID"); err != nil {
		return err
	}
	query := fmt.Sprintf(`SELECT 'bob' AS space_id, 'u' || n AS visitor_id, 'Visitor ' || n AS visitor_name, %d - n AS visited_at
		FROM generate_series(1, %d) AS n`, time.Now().Unix(), s.visitors)
	if err := b.timeImport(ctx, "as many rows from Postgres", []string{live.Database.URL, "--query", query}, int64(s.visitors), s, into); err != nil {
		return err
	}
	if err := writeRows(csv, profileHeader, s.visitors, profileRow); err != nil {
		return err
	}
	if err := b.timeImport(ctx, "as many profiles", []string{csv, "--kind", "profiles"}, 0, s, into); err != nil {
		return err
	}
	if err := live.Servers[0].Stop(); err != nil {
		return err
	}
	if !into.time("serve, until it listens", s, 1, func() error { return live.Serve(ctx, live.Servers[0]) }) {
		return errors.New("the server did not start again")
	}
	return b.timeRecovery(ctx, s, into)
}

// timeImport imports into an empty database, and then times any further commands on it.
func (b *bench) timeImport(ctx context.Context, what string, args []string, rows int64, s subject, into *timings, then ...string) error {
	db, err := b.NewDatabase(ctx, nil)
	if err != nil {
		return err
	}
	defer db.Drop(ctx)
	if err := b.footprints(ctx, db, nil, "migrate", "up"); err != nil {
		return err
	}
	var report bytes.Buffer
	if !into.time("import "+what, s, 1, func() error { return b.footprints(ctx, db, &report, append([]string{"import"}, args...)...) }) {
		return nil
	}
	if err := checkStored(ctx, db, rows); err != nil {
		return fmt.Errorf("importing %s: %w", what, err)
	}
	for _, command := range then {
		args := strings.Fields(command)
		if id := importID.FindStringSubmatch(report.String()); id != nil && args[len(args)-1] == "ID" {
			args[len(args)-1] = id[1]
		}
		into.time(command+", after that", s, 1, func() error { return b.footprints(ctx, db, nil, args...) })
	}
	return nil
}

// timeRecovery times the two ways to get the visits out of a killed server's journal.
func (b *bench) timeRecovery(ctx context.Context, s subject, into *timings) error {
	for _, way := range []struct {
		name string
		do   func(*stack.Stack, *stack.Server) error
	}{
		{"serve after kill -9, until it listens", func(dead *stack.Stack, server *stack.Server) error { return dead.Serve(ctx, server) }},
		{"drain", func(dead *stack.Stack, server *stack.Server) error {
			return b.footprints(ctx, dead.Database, nil, "drain", "--data-dir", server.DataDir)
		}},
	} {
		err := b.with(ctx, stack.Spec{Flags: []string{"--flush-interval", "1m"}}, func(dead *stack.Stack) error {
			server := dead.Servers[0]
			_, err := load.Fill(ctx, server.Addr, 4, s.unflushed(), largestBatch, false, func(b []byte, i int) []byte { return s.visit(i).Item(b) })
			if err != nil {
				return err
			}
			server.Kill()
			if !into.time(way.name, s, 1, func() error { return way.do(dead, server) }) {
				return nil
			}
			return checkStored(ctx, dead.Database, int64(s.unflushed()))
		})
		if err != nil {
			return fmt.Errorf("%s: %w", way.name, err)
		}
	}
	return nil
}

func (b *bench) footprints(ctx context.Context, db *stack.Database, stdout io.Writer, args ...string) error {
	cmd, err := b.Command(ctx, db, args...)
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, stderr.Bytes()[max(0, stderr.Len()-500):])
	}
	return nil
}

// row is one of the space's visitors, who came a second apart.
func (s subject) row(b []byte, nth int) []byte {
	return fmt.Appendf(b, "%s,%s,Visitor %d,%d", s.id(), s.visitor(nth), nth, time.Now().Unix()-int64(nth))
}

// writeRows writes a CSV file of n rows.
func writeRows(path, header string, n int, row func(b []byte, i int) []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	_, _ = fmt.Fprintln(out, header) // Flush reports errors
	for i := range n {
		_, _ = out.Write(append(row(out.AvailableBuffer(), i), '\n'))
	}
	return errors.Join(out.Flush(), file.Close())
}
