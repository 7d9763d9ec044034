// Package recent keeps a space's latest visitors: a doubly linked list, plus a map from visitor to node.
//
// Links are small indexes and all text shares one buffer, so a full list is three allocations
// with nothing in them for the garbage collector to follow.
package recent

import (
	"runtime"
	"strings"
	"unsafe"

	"footprints/internal/visit"
)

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
	return l.at(l.head).time()
}

// Edge is a time after which the list holds every entry of the space. It is zero when the list is complete.
func (l *List) Edge() visit.Time { return l.edge.At }

// TimeOf returns the time of a visitor's entry, or zero if the list does not hold it.
func (l *List) TimeOf(key visit.VisitorKey) visit.Time {
	if id := l.find(key); id != 0 {
		return l.at(id).time()
	}
	return 0
}

// CountSince counts the entries held that are dated at or after a time.
func (l *List) CountSince(since visit.Time) int {
	if l.tail == 0 || l.at(l.tail).time() >= since {
		return l.Len()
	}
	count := 0
	for id := l.head; l.at(id).time() >= since; id = l.at(id).next {
		count++
	}
	return count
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
		size += textSize(&entries[i])
	}
	l.text.Grow(size)
	l.nodes = make([]node, 0, len(entries))
	for i := range entries {
		l.linkBefore(l.add(&entries[i]), 0)
	}
}

// Put records a visit. One older than the visitor's entry changes nothing.
// It returns the entry that did not fit, if any: the oldest one, or the visit itself.
// It is O(1), except that a late visit walks down to its place.
func (l *List) Put(e *visit.Entry) (overflow visit.Position) {
	id := l.find(e.Key)
	switch {
	case id != 0:
		n := l.at(id)
		if e.At < n.time() {
			return overflow
		}
		n.setTime(e.At)
		if _, name, source := l.textOf(n); name != e.Name || source != e.Source {
			l.setText(n, e)
		}
		l.unlink(id)
	case l.edge.At != 0 && e.Compare(l.edge) >= 0:
		return e.Position
	default:
		l.edgeGone = l.edgeGone || e.Key == l.edge.Key
		if l.length == visit.ListSize {
			fits := l.makeRoom(e.Position)
			overflow = l.edge
			if !fits {
				return overflow
			}
		}
		id = l.add(e)
	}
	below := l.head
	for below != 0 && l.at(below).position().Compare(e.Position) < 0 {
		below = l.at(below).next
	}
	l.linkBefore(id, below)
	return overflow
}

// makeRoom pushes the oldest entry over the edge, unless the newcomer is older still.
func (l *List) makeRoom(newcomer visit.Position) bool {
	l.edge, l.edgeGone = l.at(l.tail).position(), false
	if newcomer.Compare(l.edge) > 0 {
		l.edge = newcomer
		return false
	}
	l.drop(l.tail)
	return true
}

// Remove takes a member out, and returns their id if they were held.
// Another visitor whose id has the same short key stays.
func (l *List) Remove(member visit.MemberKey) (visitor string, held bool) {
	key := member.Visitor()
	l.edgeGone = l.edgeGone || key == l.edge.Key
	id := l.find(key)
	if id == 0 {
		return "", false
	}
	visitor, _, _ = l.textOf(l.at(id))
	if visit.KeyOfMember(visitor) != member {
		return "", false
	}
	l.drop(id)
	l.compact(0) // the id and name should not linger in memory
	return visitor, true
}

// Page calls add for each entry in the range, newest first, and reports whether more follow.
// complete is false when the answer reaches past what the list holds. The entries' text outlives later changes.
func (l *List) Page(r *visit.Range, add func(p visit.Position, visitor, name, source string)) (more, complete bool) {
	var room [visit.ListSize]link
	ids, more, complete := l.inRange(r, room[:0])
	// The text is mostly out of the cache. In a loop this short, the processor fetches many entries' at once.
	var firstBytes [visit.ListSize]byte
	for i, id := range ids {
		firstBytes[i] = l.text.String()[l.at(id).textStart()]
	}
	runtime.KeepAlive(&firstBytes)
	for _, id := range ids {
		visitor, name, source := l.textOf(l.at(id))
		add(l.at(id).position(), visitor, name, source)
	}
	return more, complete
}

// inRange appends the nodes of a Page to ids.
func (l *List) inRange(r *visit.Range, ids []link) (_ []link, more, complete bool) {
	for id := l.head; id != 0; id = l.at(id).next {
		switch p := l.at(id).position(); {
		case p.At < r.Since:
			return ids, false, true
		case !p.Follows(r.After):
			continue
		case len(ids) == r.Limit:
			return ids, true, true
		}
		ids = append(ids, id)
	}
	if l.edge.At == 0 || l.edge.At < r.Since {
		return ids, false, true
	}
	more = len(ids) == r.Limit && !l.edgeGone
	return ids, more, more
}
