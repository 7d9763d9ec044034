package recent

import (
	"math"
	"strings"

	"footprints/internal/visit"
)

func (l *List) at(id link) *node { return &l.nodes[id-1] }

func (l *List) bucket(key visit.VisitorKey) *link { return &l.buckets[uint64(key)%mapBuckets] }

func (l *List) find(key visit.VisitorKey) link {
	id := *l.bucket(key)
	for id != 0 && l.at(id).Key != key {
		id = l.at(id).chain
	}
	return id
}

// add puts e in the map, and leaves it to the caller to link.
func (l *List) add(e *visit.Entry) link {
	id := l.free
	if id != 0 {
		l.free = l.at(id).next
	} else {
		if len(l.nodes) == cap(l.nodes) { // append alone would grow past ListSize
			l.nodes = append(make([]node, 0, min(2*len(l.nodes)+2, visit.ListSize)), l.nodes...)
		}
		l.nodes = append(l.nodes, node{})
		id = link(len(l.nodes))
	}
	n, bucket := l.at(id), l.bucket(e.Key)
	*n = node{Position: e.Position, chain: *bucket}
	*bucket = id
	l.setText(n, e)
	l.length++
	return id
}

// drop takes a node out of the list and the map.
func (l *List) drop(id link) {
	l.unlink(id)
	n := l.at(id)
	from := l.bucket(n.Key)
	for *from != id {
		from = &l.at(*from).chain
	}
	*from = n.chain
	*n = node{next: l.free}
	l.free = id
	l.length--
}

func (l *List) unlink(id link) {
	n := l.at(id)
	*l.linkDownFrom(n.prev) = n.next
	*l.linkUpFrom(n.next) = n.prev
}

// linkBefore links id just above below, or at the end when below is zero.
func (l *List) linkBefore(id, below link) {
	n := l.at(id)
	n.prev, n.next = *l.linkUpFrom(below), below
	*l.linkDownFrom(n.prev) = id
	*l.linkUpFrom(below) = id
}

func (l *List) linkDownFrom(id link) *link {
	if id == 0 {
		return &l.head
	}
	return &l.at(id).next
}

func (l *List) linkUpFrom(id link) *link {
	if id == 0 {
		return &l.tail
	}
	return &l.at(id).prev
}

func (l *List) textOf(n *node) (visitor, name string) {
	text := l.text.String()[n.text:]
	return text[:n.idLen], text[n.idLen:][:n.nameLen]
}

func (l *List) setText(n *node, e *visit.Entry) {
	if size := len(e.Visitor) + len(e.Name); l.text.Len()+size > min(l.text.Cap(), math.MaxUint16) {
		l.compact(size)
	}
	n.text, n.idLen, n.nameLen = uint16(l.text.Len()), uint8(len(e.Visitor)), uint16(len(e.Name))
	l.text.WriteString(e.Visitor)
	l.text.WriteString(e.Name)
}

// compact copies the text still in use to a new buffer, with room for extra bytes and an eighth
// to spare, which keeps the cost of a Put constant on average.
func (l *List) compact(extra int) {
	size := extra
	for i := range l.nodes {
		size += int(l.nodes[i].idLen) + int(l.nodes[i].nameLen)
	}
	old := l.text.String()
	l.text = strings.Builder{}
	l.text.Grow(size + size/8)
	for i := range l.nodes {
		n := &l.nodes[i]
		text := old[n.text:][:int(n.idLen)+int(n.nameLen)]
		n.text = uint16(l.text.Len())
		l.text.WriteString(text)
	}
}
