package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"footprints/internal/visit"
	"footprints/persistence"
)

// withImports never makes a private database, which could have no imports.
func (c *importCommand) withImports(ctx context.Context, logger *slog.Logger, fn func(context.Context, *persistence.Store) error) error {
	return c.withExistingStore(ctx, logger, func(store *persistence.Store) error {
		if err := prepareSchema(ctx, store, true, logger); err != nil {
			return err
		}
		return fn(ctx, store)
	})
}

func listImports(ctx context.Context, store *persistence.Store) error {
	imports, err := store.Imports(ctx, visit.TimeOf(time.Now()))
	if err != nil {
		return err
	}
	if len(imports) == 0 {
		fmt.Println("There was no import in the last 7 days.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tSTARTED (UTC)\tKIND\tROWS\tSTATE\tSOURCE")
	for _, i := range imports {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%q\n", i.ID, i.StartedAt.Std().Format(time.DateTime), i.Kind, humanize.Comma(i.Rows), i.State, i.Source)
	}
	return table.Flush()
}

func (c *importCommand) undo(ctx context.Context, store *persistence.Store) error {
	now := visit.TimeOf(time.Now())
	id := strings.ToLower(strings.TrimSpace(c.Undo))
	before, err := store.BeginUndo(ctx, id, now)
	if err != nil {
		return fmt.Errorf("--undo: %w", err)
	}
	bar := newProgress("Undoing", 0, false)
	after, err := store.FinishUndo(ctx, &before, func() { bar.add(1) })
	bar.close()
	switch {
	case err != nil:
		return fmt.Errorf("the undo stopped part of the way; run it again to finish: %w", cmp.Or(context.Cause(ctx), err))
	case before.State == persistence.Undone:
		fmt.Printf("Import %s was already undone.\n", id)
	default:
		fmt.Printf("Import %s is undone.\n", id)
	}
	if after.PassedOn > 0 {
		fmt.Printf("Other imports have %s of it too, which they now count; --list shows them.\n", plural(after.PassedOn, "visit"))
	}
	return nil
}
