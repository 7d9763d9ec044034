package persistence

import (
	"encoding/binary"
	"slices"

	"footprints/internal/visit"
)

// An entry that an undoable import has touched keeps its history: what each import and the traffic
// between them brought, from which the entry can be built again without one of them. It is a column
// of the entry's row, so whatever deletes the entry deletes it too.
//
// A history is packed layers, newest first, so that adding one needs to read at most the top.

// layer is either one import's rows for an entry, or all the other visits that came between two imports.
type layer struct {
	importNumber int64 // zero for other visits
	rows         []claimedRow
	visits       visit.Entry // without Key, Visitor and Hidden
}

type claimedRow struct {
	claim
	name, source string
}

func (r *claimedRow) entry() visit.Entry {
	return visit.Entry{At: r.storedAt(), Name: r.name, Source: r.source, Count: r.granted}
}

func (l *layer) appendTo(packed []byte) []byte {
	packed = binary.AppendVarint(packed, l.importNumber)
	if l.importNumber == 0 {
		e := &l.visits
		for _, n := range [...]int64{int64(e.At), e.Count, e.Mark} {
			packed = binary.AppendVarint(packed, n)
		}
		return appendText(appendText(appendText(packed, e.Name), e.Source), string(e.Quarters))
	}
	packed = binary.AppendVarint(packed, int64(len(l.rows)))
	previous := &claimedRow{}
	for i := range l.rows {
		row := &l.rows[i]
		packed = row.appendTo(packed, previous.at)
		if row.name == previous.name && row.source == previous.source {
			packed = binary.AppendVarint(packed, sameLabels)
		} else {
			packed = appendText(appendText(packed, row.name), row.source)
		}
		previous = row
	}
	return packed
}

// sameLabels, in place of a name's length, repeats the name and source of the row before.
const sameLabels = -1

func (u *unpacker) layer() (l layer) {
	if l.importNumber = u.number(); l.importNumber == 0 {
		e := &l.visits
		e.At, e.Count, e.Mark = visit.Time(u.number()), u.number(), u.number()
		e.Name, e.Source, e.Quarters = u.text(), u.text(), visit.Quarters(u.text())
		return l
	}
	var row claimedRow
	for left := u.number(); left > 0 && !u.damaged; left-- {
		row.claim = u.claim(row.at)
		if length := u.number(); length != sameLabels {
			row.name, row.source = string(u.bytes(length)), u.text()
		}
		l.rows = append(l.rows, row)
	}
	return l
}

// extendHistory gives an arrival the history that its entry will have. It must come before the arrival
// is merged onto old. An import's arrival already holds its own layer.
func (a *Arrival) extendHistory(old *visit.Entry, oldHistory []byte) error {
	switch isImport := a.history != nil; {
	case old.At < a.RetentionCutoff, !isImport && oldHistory == nil:
		return nil
	case isImport && oldHistory == nil:
		a.history = (&layer{visits: *old}).appendTo(a.history)
		return nil
	case isImport:
		a.history = append(a.history, oldHistory...)
		return nil
	}
	top, below := layer{visits: a.Entry}, unpacker{rest: oldHistory}
	if a.lapsed != nil {
		top.visits = merged(*a.lapsed, top.visits)
	}
	if peek := below; peek.number() == 0 {
		top.visits = merged(below.layer().visits, top.visits)
	}
	a.history = append(top.appendTo(nil), below.rest...)
	return below.err()
}

// merged adds later visits to an entry, which may be the zero Entry.
func merged(earlier, later visit.Entry) visit.Entry {
	if earlier.At == 0 {
		return later
	}
	return combine(&earlier, &later)
}

// history is an entry's layers, oldest first.
type history []layer

func unpackHistory(packed []byte) (h history, err error) {
	u := unpacker{rest: packed}
	for u.more() {
		h = append(h, u.layer())
	}
	slices.Reverse(h)
	return h, u.err()
}

// pack returns nil once no import is left to undo.
func (h history) pack() (packed []byte) {
	if !slices.ContainsFunc(h, func(l layer) bool { return l.importNumber != 0 }) {
		return nil
	}
	for _, l := range slices.Backward(h) {
		packed = l.appendTo(packed)
	}
	return packed
}

func (h history) has(importNumber int64) bool {
	return slices.ContainsFunc(h, func(l layer) bool { return l.importNumber == importNumber })
}

// entry merges the layers. Its time is zero if they hold no visit.
func (h history) entry() (e visit.Entry) {
	for _, l := range h {
		if l.visits.At != 0 {
			e = merged(e, l.visits)
		}
		for i := range l.rows {
			if l.rows[i].granted > 0 {
				e = merged(e, l.rows[i].entry())
			}
		}
	}
	return e
}

// rebuild returns what the layers make of a stored entry. Its time is zero if they hold no visit.
func (h history) rebuild(stored *visit.Entry) visit.Entry {
	e := h.entry()
	e.Key, e.Visitor, e.Hidden, e.Mark = stored.Key, stored.Visitor, stored.Hidden, max(e.Mark, stored.Mark)
	return e
}

// withoutImports keeps only the visits that no undoable import brought.
func (h history) withoutImports() history {
	return slices.DeleteFunc(slices.Clone(h), func(l layer) bool { return l.importNumber != 0 })
}

// undo drops an import's layers, and lets later imports count the rows that they had in common with it.
func (h history) undo(importNumber int64) (kept history) {
	trial := retrial{}
	for _, l := range h {
		judge := trial.keep
		if l.importNumber == importNumber {
			judge = trial.drop
		} else {
			kept = append(kept, l)
		}
		for i := range l.rows {
			judge(&l.rows[i].claim)
		}
	}
	return kept
}

// settle makes an import's rows ordinary visits, which can no longer be undone.
func (h history) settle(importNumber int64) history {
	for i := range h {
		if h[i].importNumber == importNumber {
			h[i] = layer{visits: h[i : i+1].entry()}
		}
	}
	return slices.DeleteFunc(h, func(l layer) bool { return l.importNumber == 0 && l.visits.At == 0 })
}
