package persistence

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"footprints/internal/visit"
)

// UndoWindow is how long an import can be undone.
const UndoWindow = 7 * visit.Day

// ImportState is stored, and shown to users.
type ImportState string

// An import ends up undone, or expired once its UndoWindow has passed.
const (
	Unfinished ImportState = "unfinished"
	Finished   ImportState = "finished"
	Undoing    ImportState = "undoing"
	Undone     ImportState = "undone"
	Expiring   ImportState = "expiring"
	Expired    ImportState = "expired"
)

// Import is a row of footprints.imports.
type Import struct {
	ID, Kind, Source string
	Fingerprint      int64
	StartedAt        visit.Time
	State            ImportState
	Rows             int64 // how many were imported, once it is finished
	// PassedOn is how many visits its undo left, because other imports have them too.
	PassedOn int64

	number int64
}

const importSQL = `number, id, kind, source, started_at, state, rows, passed_on`

func (i *Import) columns() []any {
	return []any{&i.number, &i.ID, &i.Kind, &i.Source, &i.StartedAt, (*string)(&i.State), &i.Rows, &i.PassedOn}
}

// BeginImport records an import from its Kind, Source, Fingerprint and StartedAt, and fills in the rest.
// If one with the same rows was left unfinished in the last day, it carries on as that one.
func (s *Store) BeginImport(ctx context.Context, i *Import) error {
	const idLength = 8
	return s.write(ctx, s.bulk, func(t *tx) error {
		t.admitImport(nil)
		t.scan(i.columns(), `WITH interrupted AS (
				SELECT * FROM footprints.imports WHERE state = 'unfinished' AND kind = $2 AND fingerprint = $4 AND started_at > $6
				ORDER BY number DESC LIMIT 1
			), begun AS (
				INSERT INTO footprints.imports (id, kind, source, fingerprint, started_at, state)
				SELECT $1, $2, $3, $4, $5, 'unfinished' WHERE NOT EXISTS (TABLE interrupted) RETURNING *)
			SELECT `+importSQL+` FROM (TABLE interrupted UNION ALL TABLE begun) AS either`,
			strings.ToLower(rand.Text()[:idLength]), i.Kind, strings.ToValidUTF8(i.Source, "?"), i.Fingerprint, i.StartedAt, i.StartedAt.Add(-visit.Day))
		return t.send(ctx)
	})
}

// admitImport makes the next send fail if an undo is under way, or has taken this import back, and otherwise
// keeps one from starting until the commit. Amid an undo, receipts are ahead of entries, so rows would be misjudged.
func (t *tx) admitImport(own *Import) {
	var (
		id    string
		state ImportState
		self  int64
	)
	if own != nil {
		self = own.number
	}
	t.queue(`LOCK TABLE footprints.imports IN ROW SHARE MODE`)
	t.each([]any{&id, (*string)(&state)}, func() error {
		if state == Undoing {
			return fmt.Errorf("import %s is being undone; `footprints import --undo %[1]s` finishes that", id)
		}
		return fmt.Errorf("import %s is %s", id, state)
	}, `SELECT id, state FROM footprints.imports WHERE state = 'undoing' OR number = $1 AND state NOT IN ('unfinished', 'finished')`, self)
}

// FinishImport records that all of an import's rows were written.
func (s *Store) FinishImport(ctx context.Context, i *Import, rows int64) error {
	return s.write(ctx, s.bulk, func(t *tx) error {
		t.queue(`UPDATE footprints.imports SET (state, rows) = ('finished', $2) WHERE number = $1 AND state = 'unfinished'`, i.number, rows)
		return nil
	})
}

// Imports lists those whose UndoWindow is still open, oldest first.
func (s *Store) Imports(ctx context.Context, now visit.Time) (imports []Import, err error) {
	err = read(ctx, s.reads, func(t *tx) error {
		var i Import
		t.each(i.columns(), func() error { imports = append(imports, i); return nil },
			`SELECT `+importSQL+` FROM footprints.imports WHERE started_at > $1 ORDER BY number`, now.Add(-UndoWindow))
		return nil
	})
	return imports, err
}

// ErrCannotUndo refuses an import that is unknown or too old.
var ErrCannotUndo = errors.New("no import of the last 7 days has that id; `footprints import --list` shows them")

// BeginUndo marks an import for FinishUndo, and returns it as it was. It waits for the import transactions that are open.
func (s *Store) BeginUndo(ctx context.Context, id string, now visit.Time) (i Import, err error) {
	err = s.write(ctx, s.bulk, func(t *tx) error {
		t.queue(`LOCK TABLE footprints.imports IN EXCLUSIVE MODE`)
		t.each(i.columns(), func() error { return nil }, `SELECT `+importSQL+` FROM footprints.imports
			WHERE id = $1 AND (state IN ('undoing', 'undone') OR state IN ('unfinished', 'finished') AND started_at > $2)`, id, now.Add(-UndoWindow))
		if err := t.send(ctx); err != nil {
			return err
		}
		if i.ID == "" {
			return ErrCannotUndo
		}
		t.queue(`UPDATE footprints.imports SET state = 'undoing' WHERE number = $1 AND state <> 'undone'`, i.number)
		// The undo moves entries down their lists, perhaps to behind an expiry's cursor.
		t.queue(`UPDATE footprints.imports SET (stage, cursor_key, cursor_at, cursor_visitor) = (DEFAULT, DEFAULT, DEFAULT, DEFAULT) WHERE state = 'expiring'`)
		return nil
	})
	return i, err
}
