package recent

import (
	"slices"
	"unsafe"

	"footprints/internal/visit"
)

// noText is the offset of an unused node.
var noText = [3]byte{0xff, 0xff, 0xff}

func textSize(e *visit.Entry) int { return visit.DetailsSize(e.Visitor, e.Name, e.Source) }

// textFrom shares the list's memory, which is safe since no byte of that is ever written twice.
func (l *List) textFrom(n *node) string {
	return unsafe.String(unsafe.SliceData(l.text), len(l.text))[n.textStart():]
}

func (l *List) details(n *node) visit.Details {
	return visit.DetailsAt(l.textFrom(n))
}

func (l *List) visitorOf(n *node) string {
	visitor, _ := visit.CutText(l.textFrom(n))
	return visitor
}

func (l *List) setText(n *node, e *visit.Entry) {
	if size := textSize(e); len(l.text)+size > cap(l.text) {
		n.text = noText
		l.compact(size)
	}
	n.setTextStart(len(l.text))
	l.text = visit.AppendDetails(l.text, e.Visitor, e.Name, e.Source)
}

// compact copies the text still in use to a new buffer, with room for extra bytes and an eighth
// to spare, which keeps the cost of a Put constant on average.
func (l *List) compact(extra int) {
	var texts [visit.ListSize]visit.Details
	size := extra
	for i := range l.nodes {
		if n := &l.nodes[i]; n.text != noText {
			texts[i] = l.details(n)
			size += len(texts[i])
		}
	}
	l.text = slices.Grow([]byte(nil), size+size/8)
	for i, text := range texts[:len(l.nodes)] {
		if text != "" {
			l.nodes[i].setTextStart(len(l.text))
			l.text = append(l.text, text...)
		}
	}
}
