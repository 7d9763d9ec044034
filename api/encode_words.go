package api

import (
	"encoding/binary"
	"strconv"
	"unicode/utf8"

	"footprints/internal/visit"
)

// A page is mostly ids, names and times. This file deals with those eight bytes at a time, each byte a lane of one word.

const everyByte = 0x0101010101010101

// isPlain reports whether every byte of text stands for itself in a JSON string.
func isPlain(text string) bool {
	if len(text) < 8 {
		for _, b := range []byte(text) {
			if b < ' ' || b >= utf8.RuneSelf || b == '"' || b == '\\' {
				return false
			}
		}
		return true
	}
	special := specialBytes(text[len(text)-8:])
	for ; len(text) > 8; text = text[8:] {
		special |= specialBytes(text)
	}
	return special == 0
}

// specialBytes is zero only if the first eight bytes of text are plain. A lane that
// goes below zero sets its top bit, as a byte outside ASCII has already.
func specialBytes(text string) uint64 {
	word := binary.LittleEndian.Uint64([]byte(text[:8]))
	controls := word - ' '*everyByte
	quotes := (word ^ '"'*everyByte) - everyByte
	backslashes := (word ^ '\\'*everyByte) - everyByte
	return (word | controls | quotes | backslashes) & (0x80 * everyByte)
}

// appendMillis is quickest for the years 2002 to 2285, which have 13 digits.
func appendMillis(out []byte, t visit.Time) []byte {
	millis := uint64(t.Millis())
	if millis < 1e12 || millis >= 1e13 {
		return strconv.AppendInt(out, t.Millis(), 10)
	}
	const leadingZeros = 16 - 13
	out = binary.LittleEndian.AppendUint64(out, eightDigits(millis/1e8)>>(8*leadingZeros))
	return binary.LittleEndian.AppendUint64(out[:len(out)-leadingZeros], eightDigits(millis%1e8))
}

// eightDigits gives the text of a number below 1e8, with its first digit in the lowest byte.
// Each step splits every lane in two, and divides by multiplying and shifting.
func eightDigits(n uint64) uint64 {
	fours := n/10_000 | n%10_000<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f_0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (twos-10*tens)<<8 | '0'*everyByte
}
