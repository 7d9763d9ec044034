package recent

import (
	"cmp"
	"encoding/binary"
	"runtime"

	"footprints/internal/visit"
)

// link is a node's index plus one. Zero is no node.
type link uint8

// node keeps its numbers as bytes, so that it has no padding.
//
// Of its visitor's key it has only the first byte. That tells nearly all nodes apart, and the rest is a hash of the id away.
type node struct {
	at         [8]byte // zero while the node is unused
	text       [3]byte // where the node's details start in List.text
	tag        int8
	prev, next link
	chain      link // the next node in the same bucket of the map
}

// tagOf orders keys as they order themselves.
func tagOf(key visit.VisitorKey) int8 { return int8(key >> 56) }

func (n *node) time() visit.Time { return visit.Time(binary.LittleEndian.Uint64(n.at[:])) }
func (n *node) textStart() int   { return int(n.text[0]) | int(n.text[1])<<8 | int(n.text[2])<<16 }

func (n *node) setTime(at visit.Time) { binary.LittleEndian.PutUint64(n.at[:], uint64(at)) }
func (n *node) setTextStart(offset int) {
	n.text = [3]byte{byte(offset), byte(offset >> 8), byte(offset >> 16)}
}

func (l *List) at(id link) *node { return &l.nodes[id-1] }

func (l *List) keyOf(n *node) visit.VisitorKey { return visit.KeyOfVisitor(l.visitorOf(n)) }

// compare is visit.Position.Compare for a node.
func (l *List) compare(n *node, p visit.Position) int {
	switch {
	case n.time() != p.At:
		return cmp.Compare(p.At, n.time())
	case n.tag != tagOf(p.Key):
		return cmp.Compare(tagOf(p.Key), n.tag)
	}
	return cmp.Compare(p.Key, l.keyOf(n))
}

func (l *List) bucket(key visit.VisitorKey) *link { return &l.buckets[uint64(key)%mapBuckets] }

// find looks a key up. Giving the id that it came from, if that is known, saves a hash.
func (l *List) find(key visit.VisitorKey, visitor string) link {
	id := *l.bucket(key)
	for ; id != 0; id = l.at(id).chain {
		if n := l.at(id); n.tag == tagOf(key) && (l.visitorOf(n) == visitor || l.keyOf(n) == key) {
			break
		}
	}
	return id
}

// prefetch reads a byte of each cache line of the nodes. The processor then fetches
// them all at once, where following the links would wait for one after another.
func (l *List) prefetch() {
	const nodesPerLine = 4
	var tags int8
	for i := 0; i < len(l.nodes); i += nodesPerLine {
		tags += l.nodes[i].tag
	}
	runtime.KeepAlive(tags)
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
	*n = node{chain: *bucket, text: noText, tag: tagOf(e.Key)}
	n.setTime(e.At)
	*bucket = id
	l.setText(n, e)
	l.length++
	return id
}

// drop takes a node out of the list and the map.
func (l *List) drop(id link, key visit.VisitorKey) {
	l.unlink(id)
	n := l.at(id)
	from := l.bucket(key)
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
