package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"footprints/internal/archive"
	"footprints/internal/importer"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	shownRejects = 20
	shownRows    = 10
	// hopelessRows bad ones before any good one mean a wrong flag, which need not wait for the end of the file.
	hopelessRows = 1000
)

// importCommand takes no flag about the file from the environment, where it would outlive that file.
type importCommand struct {
	File string `arg:"" help:"CSV, TSV, JSON Lines, or what export wrote. - is standard input."`

	From      string   `env:"-" placeholder:"PROGRAM" group:"File" help:"Read the visitor table of discuz, woltlab or discourse."`
	Columns   []string `env:"-" placeholder:"FIELD=COLUMN" group:"File" help:"Header or position (from 1) of space_id, visitor_id, visited_at, visitor_name, visit_count or anonymous."`
	Encoding  string   `env:"-" default:"utf-8" group:"File" help:"Encoding of a file with no byte order mark, as in gbk or windows-1252."`
	Timezone  string   `env:"-" placeholder:"ZONE" group:"File" help:"Zone of times that name none, as in UTC or Asia/Shanghai."`
	DateOrder string   `env:"-" enum:",dmy,mdy" default:"" placeholder:"ORDER" group:"File" help:"How to read 01/02/2024: dmy or mdy."`
	AddCounts bool     `env:"-" group:"File" help:"Take visit_count as the visits that a row adds, not as the visitor's total so far."`

	DryRun   bool   `env:"-" help:"Check the file and show its first rows, without opening the database."`
	MarkSeen bool   `env:"-" help:"Move each space's seen mark up to its latest row, so that history does not show as unread."`
	Rejects  string `env:"-" placeholder:"FILE" help:"Write the bad rows to this CSV file, to mend and import again."`
	databaseFlags
}

func (c *importCommand) Run(ctx context.Context, logger *slog.Logger) (err error) {
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return err
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if rejects, err := os.Stat(c.Rejects); err == nil && os.SameFile(info, rejects) {
		return errors.New("--rejects would overwrite the file that is being imported")
	}
	reading := newProgress("Reading", info.Size(), true)
	defer reading.close()
	lines, err := importer.NewLines(io.TeeReader(file, reading), c.Encoding)
	switch {
	case err != nil:
		return err
	case archive.Recognizes(lines.First()):
		return c.restore(ctx, logger, lines, reading)
	case c.DryRun:
		return c.check(ctx, lines, reading)
	}
	return c.withSchema(ctx, logger, func(store *persistence.Store) error { return c.load(ctx, store, lines, reading) })
}

func (c *importCommand) withSchema(ctx context.Context, logger *slog.Logger, fn func(*persistence.Store) error) error {
	return c.withStore(ctx, logger, func(store *persistence.Store) error {
		if err := prepareSchema(ctx, store, true, logger); err != nil {
			return err
		}
		return fn(store)
	})
}

func (c *importCommand) check(ctx context.Context, lines *importer.Lines, bar progress) error {
	var first []importer.Row
	reading, err := c.read(ctx, lines, bar, func(row *importer.Row) error {
		if len(first) < shownRows {
			first = append(first, *row)
		}
		return nil
	})
	if err != nil {
		return err
	}
	printRows(first)
	printReading(&reading, tally{reading.Good, "good"})
	fmt.Println(dryRunNote)
	return c.verdict(&reading)
}

func (c *importCommand) load(ctx context.Context, store *persistence.Store, lines *importer.Lines, bar progress) error {
	loader := importer.NewLoader(store)
	defer loader.Close()
	reading, err := c.read(ctx, lines, bar, func(row *importer.Row) error { return loader.Add(ctx, row) })
	if err != nil {
		return err
	}
	writing := newProgress("Writing", reading.Good, false)
	counts, err := loader.Write(ctx, c.MarkSeen, visit.TimeOf(time.Now()), writing.add)
	writing.close()
	if err != nil {
		return unfinished(ctx, err)
	}
	printImport(&reading, counts)
	return c.verdict(&reading)
}

// read goes through the whole file, and reports its bad rows.
func (c *importCommand) read(ctx context.Context, lines *importer.Lines, bar progress, take func(*importer.Row) error) (importer.Reading, error) {
	defer bar.close()
	rejects, closeRejects, err := c.openRejects()
	if err != nil {
		return importer.Reading{}, err
	}
	var good, bad int
	format := importer.Format{From: c.From, Columns: c.Columns, Timezone: c.Timezone, DateOrder: c.DateOrder, AddCounts: c.AddCounts}
	reading, err := importer.Read(ctx, lines, &format, visit.TimeOf(time.Now()), importer.Sink{
		Good: func(row *importer.Row) error { good++; return take(row) },
		Bad: func(r *importer.Reject) error {
			if bad++; bad <= shownRejects {
				bar.interject(fmt.Sprintf("line %d: %v", r.Line, r.Problem))
			}
			if good == 0 && bad == hopelessRows && c.Rejects == "" {
				return fmt.Errorf("the first %d rows are all bad (with --rejects, the rest is read all the same)", bad)
			}
			return rejects.Write(r)
		},
	})
	return reading, refused(ctx, errors.Join(err, closeRejects()))
}

func (c *importCommand) openRejects() (rejects *importer.RejectWriter, closeRejects func() error, err error) {
	if c.Rejects == "" {
		rejects = importer.NewRejectWriter(io.Discard)
		return rejects, rejects.Flush, nil
	}
	file, err := os.OpenFile(c.Rejects, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, nil, fmt.Errorf("--rejects: %w", err)
	}
	rejects = importer.NewRejectWriter(file)
	return rejects, func() error { return errors.Join(rejects.Flush(), file.Close()) }, nil
}

// verdict makes bad rows show in the exit status.
func (c *importCommand) verdict(reading *importer.Reading) error {
	switch bad := plural(reading.Bad, "bad row"); {
	case reading.Bad == 0:
		return nil
	case c.Rejects != "":
		return fmt.Errorf("%s, listed in %s", bad, c.Rejects)
	default:
		return fmt.Errorf("%s; --rejects FILE lists them all", bad)
	}
}

func (c *importCommand) restore(ctx context.Context, logger *slog.Logger, lines *importer.Lines, bar progress) error {
	if c.From != "" || len(c.Columns) > 0 || c.MarkSeen || c.AddCounts {
		return errors.New("an export is restored as it is: leave out --from, --columns, --add-counts and --mark-seen")
	}
	export, err := archive.Read(ctx, lines)
	bar.close()
	if err != nil {
		return refused(ctx, err)
	}
	defer export.Close()
	if c.DryRun {
		fmt.Printf("The export is whole: %s.\n%s\n", describe(export.Contents), dryRunNote)
		return nil
	}
	return c.withSchema(ctx, logger, func(store *persistence.Store) error {
		writing := newProgress("Restoring", export.Contents.Items(), false)
		restored, err := export.Restore(ctx, store, writing.add)
		writing.close()
		switch {
		case errors.Is(err, persistence.ErrNotEmpty):
			return refused(ctx, err)
		case err != nil:
			return unfinished(ctx, err)
		}
		printRestore(export.Contents, restored)
		return nil
	})
}

func refused(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("nothing was imported: %w", cmp.Or(context.Cause(ctx), err))
}

func unfinished(ctx context.Context, err error) error {
	return fmt.Errorf("the import stopped part of the way; run it again to finish, which counts nothing twice: %w", cmp.Or(context.Cause(ctx), err))
}
