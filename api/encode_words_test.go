package api

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"footprints/internal/visit"
)

func TestEveryByteIsJudgedInEveryPlace(t *testing.T) {
	t.Parallel()
	for _, filler := range []byte{' ', '!', '#', '[', ']', 0x7f} {
		for length := 1; length <= 25; length++ {
			text := make([]byte, length)
			for place := range text {
				for i := range text {
					text[i] = filler
				}
				for b := range 256 {
					text[place] = byte(b)
					if want := b >= ' ' && b < 0x80 && b != '"' && b != '\\'; isPlain(string(text)) != want {
						t.Fatalf("isPlain(%q) is %v", text, !want)
					}
				}
			}
		}
	}
}

func TestMillisAreWrittenAsStrconvWritesThem(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	all := []int64{-1, 0, 1e12 - 1, 1e12, 1e13 - 1, 1e13}
	for group := range int64(10_000) {
		all = append(all, 1e12+group*1_0001_0001, random.Int64N(2e13))
	}
	for _, millis := range all {
		if got, want := string(appendMillis([]byte("x"), visit.Time(millis*1000))), "x"+strconv.FormatInt(millis, 10); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}
