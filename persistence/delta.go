package persistence

import "footprints/internal/visit"

// Delta is what some records add to one space. Deltas commute: the latest time wins, and counts add.
type Delta struct {
	Space            string
	Key              visit.SpaceKey
	Total, Anonymous int64
	SeenAt           visit.Time
	Marks            int64       // the latest visit.Seen.Marks
	Minutes          visit.Tally // the visits, by minute
	QuotaUsed        visit.Tally // by the cluster time at which it stops counting
	IdempotencyKeys  []visit.Idempotency
	Arrivals         []Arrival // one for each visitor

	imported bool                       // it comes from an import, a restore or an undo
	index    map[visit.VisitorKey]int32 // into Arrivals, once they are too many to scan
}

// Arrival is one visitor's new visits to one space. A Duplicate adds nothing to Count, but an entry has at least one visit.
type Arrival struct {
	visit.Entry
	// RetentionCutoff is where retention stood when they came. An entry older than that had expired, deleted or not.
	RetentionCutoff visit.Time
	// lapsed holds their backdated visits that RetentionCutoff has since passed. Those only count if a stored entry outlived it.
	lapsed *visit.Entry
	// history is what the entry keeps for undoing imports, if anything.
	history []byte
}

// Onto returns the visitor's entry after the arrival. old is the zero Entry when there was none.
func (a *Arrival) Onto(old *visit.Entry) visit.Entry {
	if old.At == 0 || old.At < a.RetentionCutoff {
		return a.Entry
	}
	if a.lapsed != nil {
		old = new(combine(old, a.lapsed))
	}
	return combine(old, &a.Entry)
}

// combine merges two entries of one visitor. The one that was accepted later wins a tie.
func combine(earlier, later *visit.Entry) visit.Entry {
	merged := *later
	if earlier.At > later.At {
		merged = *earlier
	}
	merged.Count, merged.Mark, merged.Hidden = earlier.Count+later.Count, max(earlier.Mark, later.Mark), later.Hidden
	merged.Quarters = visit.UnionOfQuarters(earlier, later)
	return merged
}

// Count adds visits to the totals, which hold no identity.
func (d *Delta) Count(at visit.Time, visits int64, anonymous bool) {
	if visits == 0 {
		return
	}
	d.Total += visits
	if anonymous {
		d.Anonymous += visits
	}
	d.Minutes.Add(at.Minute(), visits)
}

// Arrive adds visits to the list. Arrivals at the same time must be given in the order they were accepted.
func (d *Delta) Arrive(a *Arrival) {
	if earlier := d.Find(a.Key); earlier != nil {
		if earlier.At < a.RetentionCutoff {
			lapsed := earlier.Entry
			if earlier.lapsed != nil {
				lapsed = combine(earlier.lapsed, &lapsed)
			}
			earlier.RetentionCutoff, earlier.lapsed = a.RetentionCutoff, &lapsed
		}
		earlier.Entry = a.Onto(&earlier.Entry)
		return
	}
	if d.index != nil {
		d.index[a.Key] = int32(len(d.Arrivals))
	}
	d.Arrivals = append(d.Arrivals, *a)
}

// Find returns the visitor's Arrival, or nil.
func (d *Delta) Find(key visit.VisitorKey) *Arrival {
	const scanLimit = 32
	if len(d.Arrivals) <= scanLimit {
		for i := range d.Arrivals {
			if d.Arrivals[i].Key == key {
				return &d.Arrivals[i]
			}
		}
		return nil
	}
	if d.index == nil {
		d.index = make(map[visit.VisitorKey]int32, cap(d.Arrivals))
		for i := range d.Arrivals {
			d.index[d.Arrivals[i].Key] = int32(i)
		}
	}
	if i, ok := d.index[key]; ok {
		return &d.Arrivals[i]
	}
	return nil
}
