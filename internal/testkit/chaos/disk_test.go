package chaos

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"footprints/internal/testkit/chaos/switches"
)

func (n *node) journalFiles(pattern string) []string {
	if n.dataDir == "" {
		return nil
	}
	paths, _ := filepath.Glob(filepath.Join(n.dataDir, "journal", pattern)) // it only fails for a bad pattern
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
