package spool_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"footprints/internal/importer/spool"
)

func TestRecordsComeBackSortedAndEqualKeysKeepTheirOrder(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	record := rapid.Custom(func(t *rapid.T) []byte {
		key := make([]byte, spool.KeySize)
		key[rapid.SampledFrom([]int{0, 15, 23, 24, spool.KeySize - 1}).Draw(t, "place")] = rapid.ByteMax(2).Draw(t, "value")
		return slices.Concat(key, rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "rest"))
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(record, 0, 200).Draw(t, "records")
		sorter := spool.New(rapid.IntRange(1, 2000).Draw(t, "runBytes"))
		defer sorter.Close()
		for _, r := range want {
			if err := sorter.Add(r); err != nil {
				t.Fatal(err)
			}
		}
		var got [][]byte
		err := sorter.Drain(func(r []byte) error { got = append(got, bytes.Clone(r)); return nil })
		slices.SortStableFunc(want, func(a, b []byte) int { return bytes.Compare(a[:spool.KeySize], b[:spool.KeySize]) })
		if err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %x, %v; want %x", got, err, want)
		}
		if named, _ := os.ReadDir(dir); len(named) > 0 {
			t.Fatalf("a kill would leave %v behind", named)
		}
	})
}
