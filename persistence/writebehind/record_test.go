package writebehind

import (
	"encoding/hex"
	"testing"

	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	commonFields = "0300626f62" + "0100000000000000" + "0200000000000000"
	visitFields  = "0300000000000000" + "0300616e6e" + "0300416e6e" +
		"0400000000000000" + "0500000000000000" + "0600000000000000" + "0700000000000000" + "0800000000000000"
)

var (
	anonymousRecord = visit.Record{Kind: visit.VisitRecord, Space: "bob", At: 1, Version: 2}
	seenRecord      = visit.Record{Kind: visit.SeenRecord, Space: "bob", At: 1, Version: 2}
	namedRecord     = visit.Record{
		Kind: visit.VisitRecord, Space: "bob", At: 1, Version: 2, VisitorKey: 3, Visitor: "ann", Name: "Ann", RetentionCutoff: 4, QuotaExpiry: 5,
		Idempotency: visit.Idempotency{Key: 6, Expiry: 7, Window: 8},
	}
)

func decodeHex(t *testing.T, stored string) (record visit.Record, err error) {
	t.Helper()
	encoded, _ := hex.DecodeString(stored)
	rest, err := decodeRecord(encoded, &record)
	if len(rest) != 0 {
		t.Errorf("%d bytes of %s were left over", len(rest), stored)
	}
	return record, err
}

// Journals outlive upgrades, so these bytes must always decode to these records.
func TestTheStoredFormat(t *testing.T) {
	labelled := namedRecord
	labelled.Mark, labelled.Source = 9, "ad"
	for stored, want := range map[string]visit.Record{
		"401600" + "00" + commonFields: anonymousRecord,
		"411600" + "00" + commonFields: seenRecord,
		"405c00" + "6f" + commonFields + visitFields + "0900000000000000" + "02006164": labelled,
	} {
		if got, err := decodeHex(t, stored); got != want || err != nil {
			t.Errorf("%s decodes as %+v, %v", stored, got, err)
		}
		if encoded := hex.EncodeToString(appendRecord(nil, &want)); encoded != stored {
			t.Errorf("%+v encodes as %s", want, encoded)
		}
	}
}

func TestRecordsOfFormat1AndOfLaterFieldsAreRead(t *testing.T) {
	for stored, want := range map[string]visit.Record{
		"00" + commonFields:                     anonymousRecord,
		"10" + commonFields:                     seenRecord,
		"0f" + commonFields + visitFields:       namedRecord,
		"401800" + "80" + commonFields + "abcd": anonymousRecord,
	} {
		if got, err := decodeHex(t, stored); got != want || err != nil {
			t.Errorf("%s decodes as %+v, %v", stored, got, err)
		}
	}
	if _, err := decodeHex(t, "421600"+"00"+commonFields); err == nil {
		t.Error("a record of an unknown type was read")
	}
}

func TestAnAnonymousRecordHoldsNothingOfItsVisitor(t *testing.T) {
	r := anonymousRecord
	r.Visitor, r.Name, r.Source, r.Unlisted = "ann", "Ann", "search", 3
	if got, want := hex.EncodeToString(appendRecord(nil, &r)), hex.EncodeToString(appendRecord(nil, &anonymousRecord)); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

// FuzzRecord checks that any bytes are either refused, or read as records that a flush can take.
func FuzzRecord(f *testing.F) {
	for _, record := range []visit.Record{anonymousRecord, seenRecord, namedRecord} {
		f.Add(appendRecord(nil, &record))
	}
	format1, _ := hex.DecodeString("0f" + commonFields + visitFields)
	f.Add(format1)
	f.Add([]byte{0x80})
	f.Fuzz(func(t *testing.T, payload []byte) {
		s, err := parseSegment(1, payload)
		if err != nil {
			return
		}
		for p := range s.parts {
			for _, d := range s.parts[p].fold(&persistence.Head{}) {
				if visit.KeyOfSpace(d.Space) != d.Key {
					t.Fatalf("the records of %x fold as those of %q", d.Key, d.Space)
				}
			}
		}
	})
}
