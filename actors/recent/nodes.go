package recent

import (
	"encoding/binary"

	"footprints/internal/visit"
)

// link is a node's index plus one. Zero is no node.
type link uint8

// node keeps its numbers as bytes, so that it has no padding. That puts a full list in a size class that is a seventh smaller.
type node struct {
	at, key    [8]byte
	text       [4]byte // where the node's text starts in List.text
	prev, next link
	chain      link // the next node in the same bucket of the map
}

func (n *node) time() visit.Time { return visit.Time(binary.LittleEndian.Uint64(n.at[:])) }
func (n *node) visitor() visit.VisitorKey {
	return visit.VisitorKey(binary.LittleEndian.Uint64(n.key[:]))
}
func (n *node) position() visit.Position { return visit.Position{At: n.time(), Key: n.visitor()} }
func (n *node) textStart() uint32        { return binary.LittleEndian.Uint32(n.text[:]) }

func (n *node) setTime(at visit.Time)   { binary.LittleEndian.PutUint64(n.at[:], uint64(at)) }
func (n *node) setTextStart(offset int) { binary.LittleEndian.PutUint32(n.text[:], uint32(offset)) }

func (l *List) at(id link) *node { return &l.nodes[id-1] }

func (l *List) bucket(key visit.VisitorKey) *link { return &l.buckets[uint64(key)%mapBuckets] }

func (l *List) find(key visit.VisitorKey) link {
	id := *l.bucket(key)
	for id != 0 && l.at(id).visitor() != key {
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
	*n = node{chain: *bucket, text: noText}
	n.setTime(e.At)
	binary.LittleEndian.PutUint64(n.key[:], uint64(e.Key))
	*bucket = id
	l.setText(n, e)
	l.length++
	return id
}

// drop takes a node out of the list and the map.
func (l *List) drop(id link) {
	l.unlink(id)
	n := l.at(id)
	from := l.bucket(n.visitor())
	for *from != id {
		from = &l.at(*from).chain
	}
	*from = n.chain
	*n = node{next: l.free, text: noText}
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
