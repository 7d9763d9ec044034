package command

import "footprints/internal/visit"

// Position is where the next page starts if this row is the last.
func (r *Relation) Position() visit.Position { return position(r.At, r.Key) }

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
