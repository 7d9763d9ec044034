package visit

import "math"

// Details is an entry's id, name and source, packed. A space's list keeps them so, and a page copies them as they are.
//
// Each text has its length in front of it: one byte, or for a length of longText or more that byte and then three more.
type Details string

const longText = math.MaxUint8

// DetailsSize is the length of what AppendDetails adds.
func DetailsSize(visitor, name, source string) int {
	return TextSize(visitor) + TextSize(name) + TextSize(source)
}

// AppendDetails packs an entry's texts.
func AppendDetails(b []byte, visitor, name, source string) []byte {
	return AppendText(AppendText(AppendText(b, visitor), name), source)
}

// DetailsAt returns the Details that packed starts with.
func DetailsAt(packed string) Details {
	_, rest := CutText(packed)
	_, rest = CutText(rest)
	_, rest = CutText(rest)
	return Details(packed[:len(packed)-len(rest)])
}

// Visitor is the id.
func (d Details) Visitor() string {
	visitor, _ := CutText(string(d))
	return visitor
}

// Unpack reverses AppendDetails.
func (d Details) Unpack() (visitor, name, source string) {
	visitor, rest := CutText(string(d))
	name, rest = CutText(rest)
	source, _ = CutText(rest)
	return visitor, name, source
}

// TextSize is the length of what AppendText adds.
func TextSize(text string) int {
	if len(text) < longText {
		return 1 + len(text)
	}
	return 4 + len(text)
}

// AppendText packs one text.
func AppendText(b []byte, text string) []byte {
	if n := len(text); n >= longText {
		return append(append(b, longText, byte(n), byte(n>>8), byte(n>>16)), text...)
	}
	return append(append(b, byte(len(text))), text...)
}

// CutText reverses AppendText.
func CutText(packed string) (text, rest string) {
	n, rest := int(packed[0]), packed[1:]
	if n == longText {
		n, rest = int(rest[0])|int(rest[1])<<8|int(rest[2])<<16, rest[3:]
	}
	return rest[:n], rest[n:]
}
