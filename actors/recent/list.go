// Package recent keeps a space's latest visitors: a doubly linked list, plus a map from visitor to node.
//
// Links are small indexes and all text shares one buffer, so a full list is three allocations
// with nothing in them for the garbage collector to follow.
package recent

import (
	"runtime"
	"slices"
	"unsafe"

	"footprints/internal/visit"
)

const mapBuckets = 64

// List holds each visitor once, newest first. Only its space's actor touches it. The zero List is empty.
//
// It holds exactly the space's entries above edge, so whatever it shows is the true top of the whole list.
type List struct {
	nodes      []node
	text       []byte // only ever appended to or replaced, so entries can share it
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
func (l *List) Bytes() int { return cap(l.nodes)*int(unsafe.Sizeof(node{})) + cap(l.text) }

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
	if id := l.find(key, ""); id != 0 {
		return l.at(id).time()
	}
	return 0
}

// CountSince counts the entries held that are dated at or after a time.
func (l *List) CountSince(since visit.Time) int {
	if since <= max(l.edge.At, 1) {
		return l.Len()
	}
	count := 0
	for i := range l.nodes { // quicker than following the links, each of which may miss the cache
		if l.nodes[i].time() >= since {
			count++
		}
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
	l.text = slices.Grow(l.text, size)
	l.nodes = make([]node, 0, len(entries))
	for i := range entries {
		l.linkBefore(l.add(&entries[i]), 0)
	}
}

// Put records a visit. One older than the visitor's entry changes nothing.
// It returns the time that the list had for the visitor, and the entry that did not fit: the oldest one, or the visit itself.
// Either may be zero. It is O(1), except that a late visit walks down to its place.
func (l *List) Put(e *visit.Entry) (previous visit.Time, overflow visit.Position) {
	l.prefetch()
	id := l.find(e.Key, e.Visitor)
	switch {
	case id != 0:
		n := l.at(id)
		if previous = n.time(); e.At < previous {
			return previous, overflow
		}
		n.setTime(e.At)
		if _, name, source := l.details(n).Unpack(); name != e.Name || source != e.Source {
			l.setText(n, e)
		}
		l.unlink(id)
	case l.edge.At != 0 && e.Compare(l.edge) >= 0:
		return 0, e.Position
	default:
		l.edgeGone = l.edgeGone || e.Key == l.edge.Key
		if l.length == visit.ListSize {
			fits := l.makeRoom(e.Position)
			overflow = l.edge
			if !fits {
				return 0, overflow
			}
		}
		id = l.add(e)
	}
	below := l.head
	for below != 0 && l.compare(l.at(below), e.Position) < 0 {
		below = l.at(below).next
	}
	l.linkBefore(id, below)
	return previous, overflow
}

// makeRoom pushes the oldest entry over the edge, unless the newcomer is older still.
func (l *List) makeRoom(newcomer visit.Position) bool {
	oldest := l.at(l.tail)
	l.edge, l.edgeGone = visit.Position{At: oldest.time(), Key: l.keyOf(oldest)}, false
	if newcomer.Compare(l.edge) > 0 {
		l.edge = newcomer
		return false
	}
	l.drop(l.tail, l.edge.Key)
	return true
}

// Remove takes a member out, and returns their id if they were held.
// Another visitor whose id has the same short key stays.
func (l *List) Remove(member visit.MemberKey) (visitor string, held bool) {
	key := member.Visitor()
	l.edgeGone = l.edgeGone || key == l.edge.Key
	id := l.find(key, "")
	if id == 0 {
		return "", false
	}
	if visitor = l.visitorOf(l.at(id)); visit.KeyOfMember(visitor) != member {
		return "", false
	}
	l.drop(id, key)
	l.compact(0) // the id and name should not linger in memory
	return visitor, true
}

// Visitors lists the ids held, newest first.
func (l *List) Visitors() []string {
	visitors := make([]string, 0, l.length)
	for id := l.head; id != 0; id = l.at(id).next {
		visitors = append(visitors, l.visitorOf(l.at(id)))
	}
	return visitors
}

// Row is an entry as a page needs it. Its details outlive later changes to the list.
type Row struct {
	At      visit.Time
	Details visit.Details
}

// Page appends the entries in the range to rows, which must be empty, newest first. It reports whether more follow.
// complete is false when the answer reaches past what the list holds.
func (l *List) Page(r *visit.Range, rows []Row) (_ []Row, more, complete bool) {
	l.prefetch()
	var room [visit.ListSize]link
	ids, more, complete := l.inRange(r, room[:0])
	// The text is mostly out of the cache too. In a loop this short, the processor fetches many entries' at once.
	var firstBytes byte
	for _, id := range ids {
		firstBytes += l.text[l.at(id).textStart()]
	}
	runtime.KeepAlive(firstBytes)
	for _, id := range ids {
		rows = append(rows, Row{l.at(id).time(), l.details(l.at(id))})
	}
	return rows, more, complete
}

// inRange appends the nodes of a Page to ids.
func (l *List) inRange(r *visit.Range, ids []link) (_ []link, more, complete bool) {
	for id := l.head; id != 0; id = l.at(id).next {
		switch n := l.at(id); {
		case n.time() < r.Since:
			return ids, false, true
		case r.After.At != 0 && l.compare(n, r.After) <= 0:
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
