// Package recent keeps a space's latest visitors: a doubly linked list, plus a map from visitor to node.
//
// Links are small indexes and all text shares one buffer, so a full list is three allocations
// with nothing in them for the garbage collector to follow.
package recent

import (
	"strings"
	"unsafe"

	"footprints/internal/visit"
)

// link is a node's index plus one. Zero is no node.
type link uint8

type node struct {
	visit.Position
	text       uint16 // where the id starts in List.text; the name follows it
	nameLen    uint16
	idLen      uint8
	prev, next link
	chain      link // the next node in the same bucket of the map
}

const mapBuckets = 64

// List holds each visitor once, newest first. Only its space's actor touches it. The zero List is empty.
//
// It holds exactly the space's entries above edge, so whatever it shows is the true top of the whole list.
type List struct {
	nodes      []node
	text       strings.Builder // only ever appended to or replaced, so entries can share it
	buckets    [mapBuckets]link
	head, tail link
	free       link // unused nodes, joined by next
	length     uint8

	edge     visit.Position // the newest entry that did not fit; zero when the list is complete
	edgeGone bool           // that entry has moved or been removed, so edge is only an upper bound
}

// Len is the number of visitors held.
func (l *List) Len() int { return int(l.length) }

// Bytes is the memory held outside the List itself.
func (l *List) Bytes() int { return cap(l.nodes)*int(unsafe.Sizeof(node{})) + l.text.Cap() }

// Newest is the time of the top entry, or zero.
func (l *List) Newest() visit.Time {
	if l.head == 0 {
		return 0
	}
	return l.at(l.head).At
}

// Short reports whether removals have left the list with less than a fresh load would give it.
func (l *List) Short() bool { return l.edge.At != 0 && (l.edgeGone || l.length < visit.ListSize) }

// Fill replaces the contents with the top of a whole list: all of it, or at least ListSize+1 entries.
func (l *List) Fill(entries []visit.Entry) {
	*l = List{}
	if len(entries) > visit.ListSize {
		entries, l.edge = entries[:visit.ListSize], entries[visit.ListSize].Position
	}
	size := 0
	for i := range entries {
		size += len(entries[i].Visitor) + len(entries[i].Name)
	}
	l.text.Grow(size)
	l.nodes = make([]node, 0, len(entries))
	for i := range entries {
		l.linkBefore(l.add(&entries[i]), 0)
	}
}

// Put records a visit. One older than the visitor's entry changes nothing.
// It is O(1), except that a late visit walks down to its place.
func (l *List) Put(e *visit.Entry) {
	id := l.find(e.Key)
	switch {
	case id != 0:
		n := l.at(id)
		if e.At < n.At {
			return
		}
		n.At = e.At
		if _, name := l.textOf(n); name != e.Name {
			l.setText(n, e)
		}
		l.unlink(id)
	case l.edge.At != 0 && e.Compare(l.edge) >= 0:
		return
	default:
		l.edgeGone = l.edgeGone || e.Key == l.edge.Key
		if l.length == visit.ListSize && !l.makeRoom(e.Position) {
			return
		}
		id = l.add(e)
	}
	below := l.head
	for below != 0 && l.at(below).Compare(e.Position) < 0 {
		below = l.at(below).next
	}
	l.linkBefore(id, below)
}

// makeRoom pushes the oldest entry over the edge, unless the newcomer is older still.
func (l *List) makeRoom(newcomer visit.Position) bool {
	l.edge, l.edgeGone = l.at(l.tail).Position, false
	if newcomer.Compare(l.edge) > 0 {
		l.edge = newcomer
		return false
	}
	l.drop(l.tail)
	return true
}

// Remove takes a visitor out, and returns their id if they were held.
func (l *List) Remove(key visit.VisitorKey) (visitor string, held bool) {
	l.edgeGone = l.edgeGone || key == l.edge.Key
	id := l.find(key)
	if id == 0 {
		return "", false
	}
	visitor, _ = l.textOf(l.at(id))
	l.drop(id)
	l.compact(0) // the id and name should not linger in memory
	return visitor, true
}

// Page fills in page's entries. It reports false when the answer reaches past what the list holds.
func (l *List) Page(q *visit.PageQuery, page *visit.Page) bool {
	page.Entries, page.More = page.Entries[:0], false
	for id := l.head; id != 0; id = l.at(id).next {
		n := l.at(id)
		switch {
		case n.At < q.Since:
			return true
		case !n.Follows(q.After):
			continue
		case len(page.Entries) == q.Limit:
			page.More = true
			return true
		}
		visitor, name := l.textOf(n)
		page.Entries = append(page.Entries, visit.Entry{Position: n.Position, Visitor: visitor, Name: name})
	}
	if l.edge.At == 0 || l.edge.At < q.Since {
		return true
	}
	page.More = len(page.Entries) == q.Limit && !l.edgeGone
	return page.More
}
