package journal

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startDisk(t testing.TB, dir *Dir, stallTimeout time.Duration) *Disk {
	t.Helper()
	j, err := StartDisk(DiskConfig{
		Dir: dir, Segment: 1, StallTimeout: stallTimeout,
		OnFailure: func(err error) { t.Error(err) }, OnRemoved: func() { t.Error(ErrRemoved) },
	})
	check(t, err)
	return j
}

// write makes a journal with one segment for each list, and one frame for each record.
func write(t testing.TB, segments ...[]string) *Dir {
	t.Helper()
	dir, err := OpenDir(t.TempDir(), "db")
	check(t, err)
	j := startDisk(t, dir, time.Minute)
	for i, records := range segments {
		if i > 0 {
			j.Rotate(new(sync.Mutex), func(LSN) {})
		}
		for _, record := range records {
			lsn, err := j.Append(0, []byte(record))
			check(t, err)
			check(t, j.WaitDurable(t.Context(), lsn))
		}
	}
	check(t, j.Close())
	return dir
}

func readAll(path string) (string, error) {
	dir, err := OpenDir(path, "db")
	if err != nil {
		return "", err
	}
	var all []byte
	for _, segment := range dir.Left {
		payload, _, err := dir.Read(segment)
		if err != nil {
			return "", err
		}
		all = append(all, payload...)
	}
	return string(all), nil
}

func edit(t testing.TB, path string, change func([]byte) []byte) {
	t.Helper()
	file, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, change(file), 0o600))
}

func TestATornTailKeepsTheFramesBeforeIt(t *testing.T) {
	dir := write(t, []string{"first"}, []string{"second", "torn"})
	path := dir.segmentPath(2)
	whole, err := os.ReadFile(path)
	check(t, err)
	start := headerSize + len("second")
	for at := start; at < start+headerSize+len("torn"); at++ {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x10
		for _, torn := range [][]byte{whole[:at], flipped} {
			check(t, os.WriteFile(path, torn, 0o600))
			if all, err := readAll(dir.path); all != "firstsecond" || err != nil {
				t.Fatalf("damage at byte %d: read %q, %v", at, all, err)
			}
		}
	}
}

func TestOtherDamageStopsTheStart(t *testing.T) {
	flip := func(text string) func([]byte) []byte {
		return func(file []byte) []byte { file[bytes.Index(file, []byte(text))] ^= 1; return file }
	}
	for name, damage := range map[string]func(*Dir){
		"before a good frame":     func(d *Dir) { edit(t, d.segmentPath(3), flip("four")) },
		"in an earlier segment":   func(d *Dir) { edit(t, d.segmentPath(1), flip("two")) },
		"an earlier one is short": func(d *Dir) { edit(t, d.segmentPath(1), func(b []byte) []byte { return b[:headerSize+3] }) },
		"a segment is missing":    func(d *Dir) { check(t, os.Remove(d.segmentPath(2))) },
		"the identity is missing": func(d *Dir) { check(t, os.Remove(d.path+"/"+identityFile)) },
	} {
		dir := write(t, []string{"one", "two"}, []string{"three"}, []string{"four", "five"})
		damage(dir)
		if all, err := readAll(dir.path); err == nil || !strings.Contains(err.Error(), "the journal is damaged") {
			t.Errorf("%s: read %q, %v", name, all, err)
		}
	}
}

func TestAJournalKnowsItsDatabase(t *testing.T) {
	if _, err := OpenDir(write(t, []string{"visit"}).path, "other"); err == nil || !strings.Contains(err.Error(), "another database") {
		t.Fatalf("unflushed records went to another database: %v", err)
	}
	empty := write(t, nil)
	reused, err := OpenDir(empty.path, "other")
	check(t, err)
	if reused.ID() == empty.ID() || len(reused.Left) != 0 {
		t.Fatalf("the new database got the old journal: %+v", reused)
	}
}

// FuzzSegment overwrites part of a segment. What is then read must be the start of what was written.
func FuzzSegment(f *testing.F) {
	dir := write(f, []string{"alpha", "beta", "gamma"}, nil)
	whole, err := os.ReadFile(dir.segmentPath(1))
	check(f, err)
	f.Add(uint8(0), []byte{})
	f.Add(uint8(17), whole[:17])
	f.Add(uint8(4), []byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, at uint8, junk []byte) {
		file := slices.Clone(whole[:300])
		copy(file[at:], junk)
		c := parseSegment(file, seedOf(dir.Timeline(), 1))
		if !slices.Contains([]string{"", "alpha", "alphabeta", "alphabetagamma"}, string(c.payload)) {
			t.Fatalf("read %q", c.payload)
		}
	})
}
