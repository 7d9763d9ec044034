package journal

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	format        = 1
	identityFile  = "identity.json"
	segmentSuffix = ".segment"
)

// identity says whose the segments in a folder are.
type identity struct {
	Format   int    `json:"format"`
	Journal  string `json:"journal"`
	Database string `json:"database"`
}

// Dir is the folder of one journal. The caller must be the only process that uses it.
type Dir struct {
	path     string
	identity identity
	// Left lists the segments that an earlier run left, oldest first. The newest may be empty.
	Left []int64
}

// OpenDir opens or creates the journal for a database, and checks every segment in it.
// A journal that still holds records for another database is refused.
func OpenDir(path, database string) (*Dir, error) {
	if err := errors.Join(os.MkdirAll(path, 0o700), syncDir(filepath.Dir(path))); err != nil {
		return nil, err
	}
	d := &Dir{path: path}
	if err := errors.Join(d.listSegments(), d.readIdentity()); err != nil {
		return nil, err
	}
	holdsRecords, err := d.check()
	switch {
	case err != nil:
		return nil, err
	case d.identity.Database == database:
		return d, nil
	case holdsRecords:
		return nil, fmt.Errorf("the journal in %s holds unflushed visits for another database (id %s, not %s): "+
			"point --database-url at that database, or use another --data-dir", path, d.identity.Database, database)
	}
	if err := d.Retire(); err != nil {
		return nil, err
	}
	d.identity = identity{Format: format, Journal: strings.ToLower(rand.Text()[:16]), Database: database}
	return d, d.writeIdentity()
}

// Exists reports whether path holds a journal.
func Exists(path string) bool {
	_, err := os.Stat(filepath.Join(path, identityFile))
	return err == nil
}

// ID names the journal, for as long as its folder lives.
func (d *Dir) ID() string { return d.identity.Journal }

// Database is the id of the database that the journal is for.
func (d *Dir) Database() string { return d.identity.Database }

// Read returns the records of a segment, joined.
func (d *Dir) Read(segment int64) ([]byte, error) {
	c, err := d.parse(segment)
	return c.payload, err
}

// Remove deletes a segment that Postgres now holds.
func (d *Dir) Remove(segment int64) error {
	if err := os.Remove(d.segmentPath(segment)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return syncDir(d.path)
}

// RemoveLeft deletes the segments that an earlier run left.
func (d *Dir) RemoveLeft() error {
	for ; len(d.Left) > 0; d.Left = d.Left[1:] {
		if err := d.Remove(d.Left[0]); err != nil {
			return err
		}
	}
	return nil
}

// Retire deletes a journal whose records are all in Postgres, so that the folder's next user starts a new one.
func (d *Dir) Retire() error {
	if err := errors.Join(d.listSegments(), d.RemoveLeft()); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(d.path, identityFile))
}

// check allows damage only as a torn tail: with no valid frame anywhere after it.
func (d *Dir) check() (holdsRecords bool, err error) {
	var torn error
	for i, segment := range d.Left {
		c, err := d.parse(segment)
		if err != nil {
			return false, err
		}
		if torn == nil && i > 0 && segment != d.Left[i-1]+1 {
			torn = fmt.Errorf("the journal is damaged: %s is missing", d.segmentPath(segment-1))
		}
		if torn != nil && (c.end > 0 || c.frameAfter) {
			return false, torn
		}
		if !c.closed || c.frameAfter {
			torn = fmt.Errorf("the journal is damaged: %s is unreadable at byte %d, with answered visits after it",
				d.segmentPath(segment), c.end)
		}
		if c.frameAfter {
			return false, torn
		}
		holdsRecords = holdsRecords || len(c.payload) > 0
	}
	return holdsRecords, nil
}

func (d *Dir) parse(segment int64) (contents, error) {
	file, err := os.ReadFile(d.segmentPath(segment))
	return parseSegment(file, seedOf(d.ID(), segment)), err
}

func (d *Dir) segmentPath(segment int64) string {
	return filepath.Join(d.path, fmt.Sprintf("%016d%s", segment, segmentSuffix))
}

func (d *Dir) listSegments() error {
	d.Left = nil
	files, err := os.ReadDir(d.path) // sorted by name, so by number
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), segmentSuffix); ok {
			if segment, err := strconv.ParseInt(name, 10, 64); err == nil {
				d.Left = append(d.Left, segment)
			}
		}
	}
	return err
}

func (d *Dir) readIdentity() error {
	text, err := os.ReadFile(filepath.Join(d.path, identityFile))
	if errors.Is(err, fs.ErrNotExist) && len(d.Left) == 0 {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(text, &d.identity)
	}
	if err != nil {
		return fmt.Errorf("the journal is damaged: reading %s in %s: %w", identityFile, d.path, err)
	}
	if d.identity.Format != format {
		return fmt.Errorf("the journal in %s has format %d, and this version reads format %d", d.path, d.identity.Format, format)
	}
	return nil
}

func (d *Dir) writeIdentity() error {
	path := filepath.Join(d.path, identityFile)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(d.identity), file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(path+".new", path), syncDir(d.path))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
