package chaos

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"os"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"footprints/internal/visit"
)

// searchJournals may run beside the nodes.
func (r *run) searchJournals() {
	var content []byte
	for _, path := range r.nodes[0].journalFiles("*.segment") {
		file, _ := os.ReadFile(path) // a flush may have deleted it
		content = append(content, file...)
	}
	if r.deployment != diskJournal {
		r.withDatabase(func(conn *pgx.Conn) {
			must(r.t, conn.QueryRow(r.t.Context(), `SELECT string_agg(records, '') FROM footprints.journal_frames`).Scan(&content))
		})
	}
	searchForAnonymous(r.t, "the journal", content)
	searchFor(r.t, "the journal", content, append(hashesOf(alwaysHidden), []byte(alwaysHidden)))
}

// searchForAnonymous looks for the ids and names that were only ever sent anonymously or while hidden, and for
// hashes of the ids. The hidden member's id is left out, since the tables need it to keep the member's state.
func searchForAnonymous(t *testing.T, where string, content []byte) {
	t.Helper()
	traces := [][]byte{[]byte(anonymousPrefix)}
	for _, id := range anonymousIDs {
		if id != alwaysHidden {
			traces = append(traces, hashesOf(id)...)
		}
	}
	searchFor(t, where, content, traces)
}

func hashesOf(id string) [][]byte {
	key := visit.KeyOfVisitor(id)
	return [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(key)), strconv.AppendInt(nil, int64(key), 10)}
}

func searchFor(t *testing.T, where string, content []byte, traces [][]byte) {
	t.Helper()
	for _, trace := range traces {
		if bytes.Contains(content, trace) || bytes.Contains(content, hex.AppendEncode(nil, trace)) {
			t.Errorf("promise 4: %s holds %q, from an anonymous or hidden visitor", where, trace)
		}
	}
}
