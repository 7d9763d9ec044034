package recent

import "footprints/internal/visit"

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
	*n = node{Position: e.Position, chain: *bucket, text: noText}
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
