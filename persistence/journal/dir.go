package journal

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const (
	// format 2 adds timelines and typed records. A journal of format 1 is still replayed.
	format        = 2
	identityFile  = "identity.json"
	segmentSuffix = ".segment"
)

// identity says whose the segments in a folder are.
type identity struct {
	Format   int    `json:"format"`
	Journal  string `json:"journal"`
	Database string `json:"database"`
	Timeline string `json:"timeline"` // in format 1, the same as Journal
}

// Dir is the folder of one disk journal. The caller must be the only process that uses it.
type Dir struct {
	// FS may be replaced before the journal starts.
	FS FS
	// Left lists the segments that an earlier process left, oldest first. The newest may be empty.
	Left []int64

	path     string
	folder   fs.FileInfo
	identity identity
}

// NewID makes up the id of a node or a timeline.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// OpenDir opens or creates the journal for a database, and checks every segment in it.
// A journal that still holds records for another database is refused.
func OpenDir(path, database string) (*Dir, error) {
	if err := errors.Join(os.MkdirAll(path, 0o700), syncDir(filepath.Dir(path))); err != nil {
		return nil, err
	}
	folder, err := os.Stat(path)
	d := &Dir{FS: OS{}, path: path, folder: folder}
	if err := errors.Join(err, d.listSegments(), d.readIdentity()); err != nil {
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
	d.identity = identity{Journal: NewID(), Database: database}
	return d, d.StartTimeline(NewID())
}

// Exists reports whether path holds a journal.
func Exists(path string) bool {
	_, err := os.Stat(filepath.Join(path, identityFile))
	return err == nil
}

// BelongsTo reports whether path holds a journal for the database. It needs no lock, and changes nothing.
func BelongsTo(path, database string) bool {
	d := Dir{path: path}
	_ = d.readIdentity() // OpenDir reports what is wrong with it
	return d.Database() == database
}

// ID names the journal's node, for as long as the folder lives. A copy of the folder has the same ID.
func (d *Dir) ID() string { return d.identity.Journal }

// Database is the id of the database that the journal is for.
func (d *Dir) Database() string { return d.identity.Database }

// Timeline names the timeline that the segments belong to.
func (d *Dir) Timeline() string { return d.identity.Timeline }

// Location tells this folder from any copy of it, for as long as the machine stays up.
func (d *Dir) Location() string {
	machine, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		host, _ := os.Hostname()
		machine = []byte(host)
	}
	stat := d.folder.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%s/%d/%d", bytes.TrimSpace(machine), stat.Dev, stat.Ino)
}

// Read returns the records of a segment, joined. complete is false if its writer had not ended it,
// so that another copy of the folder may hold more of it.
func (d *Dir) Read(segment int64) (records []byte, complete bool, err error) {
	c, err := d.parse(segment)
	return c.payload, c.closed, err
}

// StartTimeline deletes the segments that were left, which must have been applied, and turns to a new timeline.
func (d *Dir) StartTimeline(timeline string) error {
	if err := d.removeLeft(); err != nil {
		return err
	}
	d.identity.Format, d.identity.Timeline = format, timeline
	return d.writeIdentity()
}

// Retire deletes a journal whose records are all in Postgres, so that the folder's next user starts a new one.
func (d *Dir) Retire() error {
	if err := errors.Join(d.listSegments(), d.removeLeft()); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(d.path, identityFile))
}

func (d *Dir) removeLeft() error {
	for ; len(d.Left) > 0; d.Left = d.Left[1:] {
		if err := d.remove(d.Left[0]); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dir) remove(segment int64) error {
	if err := os.Remove(d.segmentPath(segment)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return syncDir(d.path)
}

// hasIdentity reports whether the folder that was opened is still at its path, with its identity.
func (d *Dir) hasIdentity() bool {
	_, err := os.Stat(filepath.Join(d.path, identityFile))
	return !errors.Is(err, fs.ErrNotExist) && isAt(d.path, d.folder)
}

// holds reports whether the next start would find the segment.
func (d *Dir) holds(s *segmentFile) bool {
	path := d.segmentPath(s.number)
	return isSurelyAt(path, s.info) || isAt(path, s.info)
}

// isAt is false only if the path is known to lead to another file, or to none.
func isAt(path string, file fs.FileInfo) bool {
	found, err := os.Stat(path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return os.SameFile(found, file)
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
	return parseSegment(file, seedOf(d.Timeline(), segment)), err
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
	if d.identity.Format < 1 || d.identity.Format > format {
		return fmt.Errorf("the journal in %s has format %d, and this version reads formats 1 to %d", d.path, d.identity.Format, format)
	}
	if d.identity.Format == 1 {
		d.identity.Timeline = d.identity.Journal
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
