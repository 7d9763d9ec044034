package space

import (
	"cmp"
	"slices"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

// RecentCounts is how far back a space counts its visits in memory: past the start of today in any zone.
const RecentCounts = 27 * time.Hour

// totals counts a space's visits, which hold no identity.
type totals struct {
	visits, anonymous int64
	// earlier and then latest have the visits of every quarter-hour from firstQuarter on, oldest first.
	// Nearly every visit counts in the latest, which is kept here to spare it a cache miss.
	earlier      []quarterCount
	latest       quarterCount
	firstQuarter uint32
}

type quarterCount struct{ quarter, visits uint32 }

func (t *totals) bytes() int { return 8 * cap(t.earlier) }

func (t *totals) add(r *visit.Record, now visit.Time) {
	t.visits++
	if r.VisitorKey == 0 {
		t.anonymous++
	}
	quarter := uint32(r.At.Quarter())
	if quarter != t.latest.quarter {
		t.firstQuarter = max(t.firstQuarter, uint32(now.Add(-RecentCounts).Quarter()))
		t.earlier = slices.DeleteFunc(t.earlier, func(c quarterCount) bool { return c.quarter < t.firstQuarter })
	}
	t.addRecent(quarterCount{quarter, 1})
}

func (t *totals) addRecent(count quarterCount) {
	if count.quarter == t.latest.quarter {
		t.latest.visits += count.visits
		return
	}
	if count.quarter > t.latest.quarter {
		count, t.latest = t.latest, count
	}
	if count.quarter < t.firstQuarter || count.visits == 0 {
		return
	}
	i, found := slices.BinarySearchFunc(t.earlier, count.quarter, func(c quarterCount, quarter uint32) int { return cmp.Compare(c.quarter, quarter) })
	if !found {
		t.earlier = slices.Insert(t.earlier, i, quarterCount{quarter: count.quarter})
	}
	t.earlier[i].visits += count.visits
}

// between counts the visits with from <= t < to, unless the range starts too long ago or splits a quarter-hour.
func (t *totals) between(from, to visit.Time) (visits int64, known bool) {
	first, end := from.Quarter(), to.Quarter()
	if first < int64(t.firstQuarter) || visit.StartOfQuarter(first) != from || visit.StartOfQuarter(end) != to {
		return 0, false
	}
	count := func(c quarterCount) {
		if first <= int64(c.quarter) && int64(c.quarter) < end {
			visits += int64(c.visits)
		}
	}
	for _, c := range t.earlier {
		count(c)
	}
	count(t.latest)
	return visits, true
}

func (s *Space) decideStats(c *command.GetStats, env *Env, d *Decision) {
	unread, known := s.unread(env, d)
	if !known {
		return
	}
	stats := &command.Stats{
		Total: s.totals.visits, Anonymous: s.totals.anonymous, Unread: int32(unread), SeenAt: int64(s.seen.At),
		Limit: int64(env.SpaceLimit), Used: int64(s.ring.Used(env.Shape, env.ClusterTime)), Window: int64(env.Window),
	}
	todayKnown, uniqueKnown := true, true
	if c.Tomorrow != 0 {
		stats.Today, todayKnown = s.totals.between(visit.Time(c.Today), visit.Time(c.Tomorrow))
	}
	if c.WithUnique {
		stats.Unique, uniqueKnown = s.unique(env)
	}
	if !uniqueKnown && !env.RosterTried && s.roster.isWorthLoading(env) {
		if d.WantsRoster = s.roster.isTooLongToAwait(); !d.WantsRoster {
			d.Need = NeedRoster
			return
		}
	}
	d.Result = stats
	if !todayKnown || !uniqueKnown {
		d.Need = NeedStorage
	}
}

// unique counts the whole list, if memory can.
func (s *Space) unique(env *Env) (count int64, known bool) {
	s.roster.wanted = true
	cutoff := env.RetentionCutoff(env.Wall)
	switch {
	case s.list.Edge() < max(cutoff, 1):
		return int64(s.list.CountSince(cutoff)), true
	case s.knowsEntriesSince(cutoff):
		return int64(s.list.CountSince(cutoff) + s.roster.countSince(cutoff, env)), true
	}
	return s.roster.loadedCount, s.roster.countHolds && cutoff == 0
}
