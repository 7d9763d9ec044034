package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"footprints/internal/archive"
	"footprints/internal/importer"
	"footprints/persistence"
)

const dryRunNote = "This was a dry run: nothing was written, and the database was not consulted."

// progress is a bar on standard error, if that is a terminal.
type progress struct{ *progressbar.ProgressBar }

// newProgress makes a spinner when the total is zero, as the size of a pipe is.
func newProgress(label string, total int64, inBytes bool) progress {
	if total == 0 {
		total = -1
	}
	return progress{progressbar.NewOptions64(total,
		progressbar.OptionSetDescription(label), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionShowBytes(inBytes), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
	)}
}

// A bar that cannot be drawn, or a file that grows past it, is no reason to stop.
func (p progress) add(n int) { _ = p.Add(n) }
func (p progress) close()    { _ = p.Finish() }

func (p progress) Write(read []byte) (int, error) {
	p.add(len(read))
	return len(read), nil
}

func (p progress) interject(line string) {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		_ = p.Clear()
	}
	fmt.Fprintln(os.Stderr, line)
}

func plural(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

// tally is a line of a summary.
type tally struct {
	rows int64
	fate string
}

// printReading always prints the first tally, and the others unless they are zero.
func printReading(reading *importer.Reading, tallies ...tally) {
	total := reading.Rows()
	fmt.Print("Read ", plural(total, "row"))
	if reading.Earliest > 0 {
		fmt.Printf(", dated %s to %s UTC", reading.Earliest.Std().Format(time.DateTime), reading.Latest.Std().Format(time.DateTime))
	}
	fmt.Println(":")
	tallies = append(tallies, tally{reading.Later, "skipped: at or after --until"}, tally{reading.Self, "skipped: self visit"},
		tally{reading.Blank, "skipped: nothing to import"}, tally{reading.Bad, "bad"})
	for i, t := range tallies {
		if i == 0 || t.rows > 0 {
			fmt.Printf("  %*s %s\n", len(humanize.Comma(total)), humanize.Comma(t.rows), t.fate)
		}
	}
	if reading.LaterTotals > 0 {
		fmt.Printf("--until skipped %s with a running total, whose earlier visits are left out too.\n", plural(reading.LaterTotals, "row"))
	}
	if len(reading.Ignored) > 0 {
		fmt.Printf("Columns not used: %.64q\n", reading.Ignored)
	}
}

func printImport(kind importer.Kind, reading *importer.Reading, counts persistence.ImportCounts) {
	imported, repeated := "imported", "skipped: already so"
	if kind == importer.Visits {
		imported = fmt.Sprintf("imported, as %s (%s anonymous)", plural(counts.Visits, "visit"), humanize.Comma(counts.Anonymous))
		repeated = "skipped: imported before"
	}
	printReading(reading,
		tally{counts.Imported, imported},
		tally{counts.Repeated, repeated},
		tally{counts.Blocked, "skipped: blocked"},
		tally{counts.Banned, "skipped: banned"},
		tally{counts.Erased, "skipped: removed or erased"},
	)
}

// printRows shows how rows were understood, so that a wrong column, zone or encoding can be seen.
func printRows(kind importer.Kind, rows []importer.Row) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(kind.Headers(), "\t"))
	for i := range rows {
		fmt.Fprintln(table, strings.Join(kind.Describe(&rows[i]), "\t"))
	}
	_ = table.Flush() // as Print would
}

func describe(c archive.Contents) string {
	return english.WordSeries([]string{
		plural(c[persistence.SpaceItem], "space"), plural(c[persistence.VisitorItem], "list entry"),
		plural(c[persistence.BlockItem], "block"), plural(c[persistence.MemberItem], "member"), plural(c[persistence.TombstoneItem], "tombstone"),
	}, "and")
}

func printRestore(contents archive.Contents, restored archive.Restored) {
	if restored.Before > 0 && restored.Before == contents.Items() {
		fmt.Println("This export was restored before; nothing was added.")
		return
	}
	fmt.Printf("Restored %s.\n", describe(contents))
	if restored.Erased > 0 {
		fmt.Printf("Left out %s, for removals made in this database.\n", plural(restored.Erased, "line"))
	}
}
