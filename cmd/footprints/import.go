package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"footprints/internal/archive"
	"footprints/internal/importer"
	"footprints/internal/importer/remote"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	shownRejects = 20
	shownRows    = 10
	// hopelessRows bad ones before any good one mean a wrong flag, which need not wait for the end of the file.
	hopelessRows = 1000
)

// importCommand takes no flag about the rows from the environment, where it would outlive them.
type importCommand struct {
	Source string `arg:"" optional:"" help:"A file of CSV, TSV or JSON, what export wrote, - for standard input, or a mysql://, postgres:// or redis:// URL."`

	Query              string `env:"-" placeholder:"SQL" group:"Source database" help:"The SELECT that gives the rows."`
	Table              string `env:"-" placeholder:"NAME" group:"Source database" help:"Read this whole table."`
	Keys               string `env:"-" placeholder:"PATTERN" group:"Source database" help:"The sorted sets to read, as in 'visitors:{space_id}'."`
	SourcePasswordFile string `placeholder:"FILE" group:"Source database" help:"Read the password from a file. FOOTPRINTS_SOURCE_PASSWORD may hold it instead."`

	Kind          importer.Kind `env:"-" enum:"visits,blocks,seen,profiles" default:"visits" group:"Rows" help:"What the rows are: visits, blocks, seen or profiles."`
	From          string        `env:"-" placeholder:"PROGRAM" group:"Rows" help:"Read the visitor table of discuz, woltlab or discourse."`
	Columns       []string      `env:"-" placeholder:"FIELD=COLUMN" group:"Rows" help:"Header or position (from 1) of a field, as in space_id=owner,visited_at=3."`
	IgnoreColumns []string      `env:"-" placeholder:"COLUMN" group:"Rows" help:"Columns that are left out on purpose."`
	Guest         []string      `env:"-" sep:"none" placeholder:"VALUE" group:"Rows" help:"A visitor id that means \"not logged in\". Repeatable. '' says that there is none."`
	Until         string        `env:"-" placeholder:"TIME" group:"Rows" help:"Skip the rows from this time on, because the site was already posting them."`
	Encoding      string        `env:"-" default:"utf-8" group:"Rows" help:"Encoding of a file with no byte order mark, as in gbk or windows-1252."`
	Timezone      string        `env:"-" placeholder:"ZONE" group:"Rows" help:"Zone of times that name none, as in UTC or Asia/Shanghai."`
	DateOrder     string        `env:"-" enum:",dmy,mdy" default:"" placeholder:"ORDER" group:"Rows" help:"How to read 01/02/2024: dmy or mdy."`
	AddCounts     bool          `env:"-" group:"Rows" help:"Take visit_count as the visits that a row adds, not as the visitor's total so far."`

	DryRun   bool   `env:"-" help:"Check the rows and show the first ones, without opening Footprints' own database."`
	MarkSeen bool   `env:"-" help:"Move each space's seen mark up to its latest row, so that history does not show as unread."`
	Rejects  string `env:"-" placeholder:"FILE" help:"Write the bad rows to this CSV file, to mend and import again."`
	List     bool   `env:"-" help:"List the imports of the last 7 days."`
	Undo     string `env:"-" placeholder:"ID" help:"Take back an import of the last 7 days."`
	databaseFlags
}

// Validate refuses flags that would have no effect, since whoever gave them expects one.
func (c *importCommand) Validate() error {
	switch isURL := remote.IsURL(c.Source); {
	case c.Source == "" && !c.List && c.Undo == "":
		return errors.New("name a file or a database to import, or give --list or --undo ID")
	case (c.List || c.Undo != "") && (c.Source != "" || c.DryRun), c.List && c.Undo != "":
		return errors.New("--list and --undo each stand alone, with no source and no --dry-run")
	case !isURL && c.Query+c.Table+c.Keys != "":
		return errors.New("--query, --table and --keys need the URL of a database, as in mysql://USER@HOST/DATABASE")
	case isURL && c.Encoding != "utf-8":
		return errors.New("--encoding is for files; a database converts its own text")
	case c.Kind != importer.Visits && (c.From != "" || c.AddCounts || c.MarkSeen):
		return errors.New("--from, --add-counts and --mark-seen are only for --kind visits")
	case c.Kind == importer.Profiles && c.Until != "":
		return errors.New("--until needs rows with times, and profiles have none")
	}
	return nil
}

// importInput is rows that are about to be read.
type importInput struct {
	importer.Input
	label string
	bar   progress
}

func (c *importCommand) Run(ctx context.Context, logger *slog.Logger) error {
	switch {
	case c.List:
		return c.withImports(ctx, logger, listImports)
	case c.Undo != "":
		return c.withImports(ctx, logger, c.undo)
	case remote.IsURL(c.Source):
		return c.fromDatabase(ctx, logger)
	}
	return c.fromFile(ctx, logger)
}

func (c *importCommand) fromDatabase(ctx context.Context, logger *slog.Logger) error {
	password, err := readSecret("source-password", c.SourcePasswordFile, "")
	if err != nil {
		return err
	}
	source := remote.Source{
		URL: c.Source, Password: cmp.Or(password, os.Getenv("FOOTPRINTS_SOURCE_PASSWORD")),
		Query: c.Query, Table: c.Table, Keys: c.Keys,
	}
	bar := newProgress("Reading", 0, false)
	defer bar.close()
	return c.importRows(ctx, logger, &importInput{&importer.Database{Source: source, Progress: bar.add}, source.Label(), bar})
}

func (c *importCommand) fromFile(ctx context.Context, logger *slog.Logger) (err error) {
	file := os.Stdin
	if c.Source != "-" {
		if file, err = os.Open(c.Source); err != nil {
			return explainOpen(c.Source, err)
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
	bar := newProgress("Reading", info.Size(), true)
	defer bar.close()
	lines, err := importer.NewLines(io.TeeReader(file, bar), c.Encoding)
	if err != nil {
		return err
	}
	if archive.Recognizes(lines.First()) {
		return c.restore(ctx, logger, lines, bar)
	}
	return c.importRows(ctx, logger, &importInput{lines, info.Name(), bar})
}

// explainOpen keeps a connection string in a driver's own syntax, and so its password, out of the message.
func explainOpen(path string, err error) error {
	if errors.Is(err, os.ErrNotExist) && (strings.Contains(path, "@") || strings.Contains(strings.ToLower(path), "password=")) {
		return errors.New("there is no such file; a database is given as a URL such as mysql://USER@HOST/DATABASE")
	}
	return err
}

func (c *importCommand) importRows(ctx context.Context, logger *slog.Logger, input *importInput) error {
	if c.DryRun {
		return c.check(ctx, input)
	}
	return c.withSchema(ctx, logger, func(store *persistence.Store) error { return c.load(ctx, store, input) })
}

func (c *importCommand) withSchema(ctx context.Context, logger *slog.Logger, fn func(*persistence.Store) error) error {
	return c.withStore(ctx, logger, func(store *persistence.Store) error {
		if err := prepareSchema(ctx, store, true, logger); err != nil {
			return err
		}
		return fn(store)
	})
}

func (c *importCommand) check(ctx context.Context, input *importInput) error {
	var first []importer.Row
	reading, err := c.read(ctx, input, func(row *importer.Row) error {
		if len(first) < shownRows {
			first = append(first, *row)
		}
		return nil
	})
	if err != nil {
		return err
	}
	printRows(c.Kind, first)
	printReading(&reading, tally{reading.Good, "good"})
	fmt.Println(dryRunNote)
	return c.verdict(&reading)
}

func (c *importCommand) load(ctx context.Context, store *persistence.Store, input *importInput) error {
	loader := importer.NewLoader(store, importer.Plan{Kind: c.Kind, Source: input.label, Distinct: c.Keys != "", MarkSeen: c.MarkSeen})
	defer loader.Close()
	reading, err := c.read(ctx, input, func(row *importer.Row) error { return loader.Add(ctx, row) })
	if err != nil {
		return err
	}
	now := visit.TimeOf(time.Now())
	record, err := loader.Begin(ctx, now)
	if err != nil {
		return refused(ctx, err)
	}
	fmt.Println("import id:", record.ID)
	writing := newProgress("Writing", reading.Good, false)
	counts, err := loader.Write(ctx, record, now, writing.add)
	writing.close()
	if err != nil {
		return unfinished(ctx, err)
	}
	printImport(c.Kind, &reading, counts)
	return c.verdict(&reading)
}

// read goes through the whole input, and reports its bad rows.
func (c *importCommand) read(ctx context.Context, input *importInput, take func(*importer.Row) error) (importer.Reading, error) {
	defer input.bar.close()
	rejects, closeRejects, err := c.openRejects()
	if err != nil {
		return importer.Reading{}, err
	}
	var good, bad int
	format := importer.Format{
		Kind: c.Kind, From: c.From, Columns: c.Columns, IgnoreColumns: c.IgnoreColumns, Guests: c.Guest,
		Timezone: c.Timezone, DateOrder: c.DateOrder, Until: c.Until, AddCounts: c.AddCounts,
	}
	reading, err := importer.Read(ctx, input.Input, &format, visit.TimeOf(time.Now()), importer.Sink{
		Good: func(row *importer.Row) error { good++; return take(row) },
		Bad: func(r *importer.Reject) error {
			if bad++; bad <= shownRejects {
				input.bar.interject(fmt.Sprintf("%s %d: %v", r.Unit, r.Number, r.Problem))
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
		rejects = importer.NewRejectWriter(io.Discard, c.Kind)
		return rejects, rejects.Flush, nil
	}
	file, err := os.OpenFile(c.Rejects, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, nil, fmt.Errorf("--rejects: %w", err)
	}
	rejects = importer.NewRejectWriter(file, c.Kind)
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
	if c.From != "" || len(c.Columns) > 0 || c.MarkSeen || c.AddCounts || c.Kind != importer.Visits || c.Until != "" || len(c.Guest)+len(c.IgnoreColumns) > 0 {
		return errors.New("an export is restored as it is: leave out --kind, --from, --columns, --ignore-columns, --guest, --until, --add-counts and --mark-seen")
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
