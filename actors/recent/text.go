package recent

import (
	"math"
	"strings"

	"footprints/internal/visit"
)

// A node's text is its id, name and source. Each has its length in front of it: one byte,
// or for a length of longText or more that byte and then three more.
const longText = math.MaxUint8

// noText is the offset of an unused node.
var noText = [4]byte{0xff, 0xff, 0xff, 0xff}

func textSize(e *visit.Entry) int { return sizeOf(e.Visitor) + sizeOf(e.Name) + sizeOf(e.Source) }

func sizeOf(text string) int {
	if len(text) < longText {
		return 1 + len(text)
	}
	return 4 + len(text)
}

func writeText(b *strings.Builder, text string) {
	b.WriteByte(byte(min(len(text), longText)))
	if n := len(text); n >= longText {
		b.Write([]byte{byte(n), byte(n >> 8), byte(n >> 16)})
	}
	b.WriteString(text)
}

func cutText(packed string) (text, rest string) {
	n, rest := int(packed[0]), packed[1:]
	if n == longText {
		n, rest = int(rest[0])|int(rest[1])<<8|int(rest[2])<<16, rest[3:]
	}
	return rest[:n], rest[n:]
}

func (l *List) textOf(n *node) (visitor, name, source string) {
	visitor, rest := cutText(l.text.String()[n.textStart():])
	name, rest = cutText(rest)
	source, _ = cutText(rest)
	return visitor, name, source
}

func (l *List) setText(n *node, e *visit.Entry) {
	if size := textSize(e); l.text.Len()+size > l.text.Cap() {
		n.text = noText
		l.compact(size)
	}
	n.setTextStart(l.text.Len())
	writeText(&l.text, e.Visitor)
	writeText(&l.text, e.Name)
	writeText(&l.text, e.Source)
}

// compact copies the text still in use to a new buffer, with room for extra bytes and an eighth
// to spare, which keeps the cost of a Put constant on average.
func (l *List) compact(extra int) {
	var texts [visit.ListSize]string
	size := extra
	for i := range l.nodes {
		if n := &l.nodes[i]; n.text != noText {
			visitor, name, source := l.textOf(n)
			texts[i] = l.text.String()[n.textStart():][:sizeOf(visitor)+sizeOf(name)+sizeOf(source)]
			size += len(texts[i])
		}
	}
	l.text = strings.Builder{}
	l.text.Grow(size + size/8)
	for i, text := range texts[:len(l.nodes)] {
		if text != "" {
			l.nodes[i].setTextStart(l.text.Len())
			l.text.WriteString(text)
		}
	}
}
