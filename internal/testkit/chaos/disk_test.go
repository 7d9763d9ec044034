package chaos

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"footprints/internal/testkit/chaos/switches"
	"footprints/internal/visit"
)

func (n *node) journalFiles(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(n.dir, "journal", pattern)) // it only fails for a bad pattern
	return paths
}

func (n *node) forgetSyncsOfDeletedSegments() {
	for _, note := range n.journalFiles("*" + switches.SyncedSuffix) {
		if _, err := os.Stat(strings.TrimSuffix(note, switches.SyncedSuffix)); err != nil {
			must(n.t, os.Remove(note))
		}
	}
}

// loseUnsynced does to a dead node's journal what a power cut may do, and returns how many bytes were at its mercy.
func (n *node) loseUnsynced(random *rand.Rand) (exposed int) {
	segments := n.journalFiles("*.segment")
	if len(segments) == 0 {
		n.t.Fatalf("%s has no journal segments where the test looks for them", n.name)
	}
	for _, path := range segments {
		file, err := os.ReadFile(path)
		must(n.t, err)
		synced := 0
		if note, _ := os.ReadFile(path + switches.SyncedSuffix); len(note) == 8 {
			synced = int(binary.LittleEndian.Uint64(note))
		}
		// Zeros that follow may be the end of the last synced frame.
		tail := bytes.TrimLeft(file[synced:], "\x00")
		unsynced := bytes.TrimRight(tail, "\x00")
		if len(unsynced) == 0 {
			continue
		}
		exposed += len(unsynced)
		switch part := random.IntN(len(unsynced)); random.IntN(4) {
		case 0:
			clear(unsynced)
		case 1:
			clear(unsynced[:part+1]) // a later block reached the disk, and an earlier one did not
		case 2:
			file = file[:len(file)-len(tail)+part]
		case 3:
			for i := part; i < len(unsynced); i++ {
				unsynced[i] = byte(random.Uint32())
			}
		}
		must(n.t, os.WriteFile(path, file, 0o600))
	}
	return exposed
}

// searchJournal may run beside the node, and returns how many bytes it searched.
func (n *node) searchJournal() (searched int) {
	for _, path := range n.journalFiles("*.segment") {
		file, _ := os.ReadFile(path) // a flush may have deleted it
		searchForAnonymous(n.t, "the journal of "+n.name, file)
		searched += len(file)
	}
	return searched
}

// searchForAnonymous looks for the ids and names that were only ever sent anonymously, and for their hashes.
func searchForAnonymous(t *testing.T, where string, content []byte) {
	t.Helper()
	traces := [][]byte{[]byte(anonymousPrefix)}
	for _, id := range anonymousIDs {
		key := visit.KeyOfVisitor(id)
		traces = append(traces, binary.LittleEndian.AppendUint64(nil, uint64(key)), strconv.AppendInt(nil, int64(key), 10))
	}
	for _, trace := range traces {
		if bytes.Contains(content, trace) || bytes.Contains(content, hex.AppendEncode(nil, trace)) {
			t.Errorf("promise 4: %s holds %q, from an anonymous visitor", where, trace)
		}
	}
}
