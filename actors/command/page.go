package command

import (
	"sync"

	"footprints/internal/visit"
)

// pages recycles pages with their entries, which would otherwise be most of what a read allocates.
var pages = sync.Pool{New: func() any { return new(Page) }}

// NewPage returns an empty Page.
func NewPage() *Page { return pages.Get().(*Page) }

// newBlankPage is for decoding, which reuses the page's old entries and sets only the fields that are not zero.
func newBlankPage() *Page {
	p := NewPage()
	for _, e := range p.Entries[:cap(p.Entries)] {
		if e != nil {
			*e = Entry{}
		}
	}
	return p
}

// Add appends an entry of a space's list, and returns it.
func (p *Page) Add(at visit.Position, visitor, name, source string) *Entry {
	n := len(p.Entries)
	if n == cap(p.Entries) || p.Entries[:n+1][n] == nil {
		p.Entries = append(p.Entries, new(Entry))
	}
	p.Entries = p.Entries[:n+1]
	row := p.Entries[n]
	row.At, row.Key, row.Visitor, row.Name, row.Source = int64(at.At), int64(at.Key), visitor, name, source
	row.Count, row.Unread, row.Data, row.Mutual = 0, false, "", false
	return row
}

// Position is where the next page starts if this entry is the last.
func (e *Entry) Position() visit.Position { return position(e.At, e.Key) }

// Position is where the next page starts if this row is the last.
func (r *Relation) Position() visit.Position { return position(r.At, r.Key) }

// Release recycles results that the caller has finished with. Calling it is optional.
func Release(replies []Reply) {
	for i := range replies {
		if page, ok := replies[i].Result.(*Page); ok {
			page.Entries, page.More = page.Entries[:0], false
			pages.Put(page)
		}
		replies[i] = Reply{}
	}
}

// Range is the part of the list that the command asks for, without the entries that have expired.
func (c *ListVisitors) Range(retentionCutoff visit.Time) visit.Range {
	return visit.Range{After: position(c.AfterAt, c.AfterKey), Since: max(visit.Time(c.Since), retentionCutoff), Limit: int(c.Limit)}
}

// Range is the part of the list that the command asks for, without the entries that have expired.
func (c *ListSpacesVisited) Range(retentionCutoff visit.Time) visit.Range {
	return visit.Range{After: position(c.AfterAt, c.AfterKey), Since: retentionCutoff, Limit: int(c.Limit)}
}

// Range is the part of the list that the command asks for.
func (c *ListBlocks) Range() visit.Range {
	return visit.Range{After: position(c.AfterAt, c.AfterKey), Limit: int(c.Limit)}
}

func position(at, key int64) visit.Position {
	return visit.Position{At: visit.Time(at), Key: visit.VisitorKey(key)}
}

// RelationsOf converts rows from storage.
func RelationsOf(rows []visit.Relation, more bool) *Relations {
	relations := &Relations{Rows: make([]*Relation, len(rows)), More: more}
	for i, r := range rows {
		relations.Rows[i] = &Relation{At: int64(r.At), Key: int64(r.Key), Id: r.ID, Name: r.Name, Source: r.Source, Count: r.Count}
	}
	return relations
}
