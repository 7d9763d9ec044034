package writebehind

import (
	"bytes"
	"encoding/hex"
	"testing"

	"footprints/persistence"
)

// Journals outlive upgrades, so these bytes must always decode to these records.
var storedRecords = map[string]Record{
	"0f" + "0300626f62" + "0100000000000000" + "0200000000000000" + "0300000000000000" + "0300616e6e" + "0300416e6e" +
		"0400000000000000" + "0500000000000000" + "0600000000000000" + "0700000000000000" + "0800000000000000": {
		Space: "bob", At: 1, Version: 2, VisitorKey: 3, Visitor: "ann", Name: "Ann", RetentionCutoff: 4, QuotaExpiry: 5,
		Idempotency: persistence.Idempotency{Key: 6, Expiry: 7, Window: 8},
	},
	"00" + "0300626f62" + "0100000000000000" + "0200000000000000": {Space: "bob", At: 1, Version: 2},
	"10" + "0300626f62" + "0100000000000000" + "0200000000000000": {Space: "bob", At: 1, Version: 2, Seen: true},
}

func TestTheStoredFormat(t *testing.T) {
	for stored, want := range storedRecords {
		encoded := want.appendTo(nil)
		var got Record
		if rest, err := got.decode(encoded); hex.EncodeToString(encoded) != stored || got != want || len(rest) != 0 || err != nil {
			t.Errorf("%+v encodes as %x, which decodes as %+v, %v", want, encoded, got, err)
		}
	}
}

// FuzzRecord checks that any bytes are either refused, or read as a record that survives being written again.
func FuzzRecord(f *testing.F) {
	for _, record := range storedRecords {
		f.Add(record.appendTo(nil))
	}
	f.Add([]byte{0x80})
	f.Fuzz(func(t *testing.T, payload []byte) {
		s, err := parseSegment(1, payload)
		if err != nil || len(payload) == 0 {
			return
		}
		for key, records := range s.spaces {
			if err := records.foldInto(&persistence.Delta{Key: key}, &persistence.Head{}); err != nil {
				t.Fatal("the replay accepted what the flush refuses:", err)
			}
		}
		var first, again Record
		_, _ = first.decode(payload)
		if _, err := again.decode(first.appendTo(nil)); err != nil || !bytes.Equal(again.appendTo(nil), first.appendTo(nil)) {
			t.Fatalf("%+v came back as %+v, %v", first, again, err)
		}
	})
}
