package space

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"footprints/internal/visit"
)

const (
	// wholeRoster, as the time that a roster starts from, asks for every entry.
	wholeRoster visit.Time = 1
	// noRoster is the start of a roster that keeps nothing.
	noRoster visit.Time = math.MaxInt64

	// maxUnwanted is how many visitors a roster keeps before anyone has asked for the number of unique visitors.
	maxUnwanted = 256
	// Counting in Postgres costs about as much as loading queryCost rows of a roster,
	// and arrivalCost more for each visitor who has to be looked up.
	queryCost   = 2000
	arrivalCost = 8
	// maxAwaited is the longest roster that a count waits for. A longer one loads in the background.
	maxAwaited = 20_000
	// maxLookahead is how far ahead the entries that are about to expire are sorted.
	maxLookahead = 10 * time.Minute
)

// roster remembers when each visitor below the list last came. It tells a returning visitor from a new
// one, for the number of unique visitors and for the revisit interval.
//
// A small space keeps its roster as its list overflows. A large one loads it once counting in
// Postgres has cost as much as the load would, so a rare look at a huge space never loads it.
type roster struct {
	*rosterEntries // nil while the list has never overflowed
	// since says that the roster holds every entry below the list that is dated at or after it.
	since visit.Time
	// loadedCount is the length of the whole list when the space was loaded, or what it has since been found to have reached.
	loadedCount int64
	// rent is what counting in Postgres has cost so far, in rows, and arrivals what the next count has to look up.
	rent, arrivals uint32
	// generation rises whenever a roster that is being loaded could bring back a removed visitor.
	generation uint32
	loading    uint16
	countHolds bool // loadedCount is still right
	wanted     bool // someone has asked for the number of unique visitors
}

type rosterEntries struct {
	times map[visit.VisitorKey]visit.Time
	// expiring lists, oldest first, the entries dated before sortedUntil. Some may have moved since.
	expiring    []visit.Position
	sortedUntil visit.Time
}

// timeOf is the time of a visitor's entry, or zero if memory does not hold it.
func (s *Space) timeOf(visitor visit.VisitorKey) visit.Time {
	if at := s.list.TimeOf(visitor); at != 0 || s.roster.rosterEntries == nil {
		return at
	}
	return s.roster.times[visitor]
}

// knowsEntriesSince reports whether timeOf knows every entry dated at or after a time.
func (s *Space) knowsEntriesSince(since visit.Time) bool {
	since = max(since, wholeRoster)
	return s.list.Edge() < since || s.roster.since <= since
}

func (r *roster) len() int {
	if r.rosterEntries == nil {
		return 0
	}
	return len(r.times)
}

// noteUnlisted is called for each visit by someone who is not in the list, and so may be new.
func (r *roster) noteUnlisted() {
	r.countHolds = false
	r.arrivals = min(r.arrivals+1, 1<<20)
}

// take removes a visitor, and returns their time or zero.
func (r *roster) take(visitor visit.VisitorKey) visit.Time {
	if r.rosterEntries == nil {
		return 0
	}
	at, held := r.times[visitor]
	if held {
		delete(r.times, visitor)
	}
	return at
}

// add keeps an entry that has left the list.
func (r *roster) add(p visit.Position, env *Env) {
	if p.At < r.since && r.loading == 0 {
		return
	}
	if r.rosterEntries == nil {
		r.rosterEntries = &rosterEntries{times: map[visit.VisitorKey]visit.Time{}}
	}
	r.times[p.Key] = p.At
	if p.At < r.sortedUntil {
		r.sortedUntil = 0
	}
	if env.RevisitInterval == 0 || r.len() > env.MaxRosterLen() {
		r.trim(env)
	}
}

// MaxRosterLen is how many entries to read for a roster. A space that has so many keeps none.
func (c *Config) MaxRosterLen() int { return int(c.MaxMapBytes / mapEntryBytes) }

func (r *roster) maxLen(env *Env) int {
	if r.wanted {
		return env.MaxRosterLen()
	}
	return maxUnwanted
}

// trim cuts a roster that has outgrown its bound down to what the revisit interval needs, or to its newer half.
func (r *roster) trim(env *Env) {
	if r.loading > 0 || r.len() <= r.maxLen(env) {
		return
	}
	r.loadedCount = max(r.loadedCount, int64(r.len()))
	if env.RevisitInterval == 0 {
		r.rosterEntries, r.since = nil, noRoster
		return
	}
	r.since = max(r.since, RevisitsSince(env))
	if r.len() > env.MaxRosterLen() {
		times := slices.Sorted(maps.Values(r.times))
		r.since = max(r.since, times[len(times)/2]+1)
	}
	maps.DeleteFunc(r.times, func(_ visit.VisitorKey, at visit.Time) bool { return at < r.since })
}

// RevisitsSince is the time from which a space needs its entries to judge revisits without a query,
// also for visits that are a little late. It is zero if there is no revisit interval.
func RevisitsSince(env *Env) visit.Time {
	if env.RevisitInterval == 0 {
		return 0
	}
	return max(env.Wall.Add(-env.RevisitInterval-visit.MaxAhead), wholeRoster)
}

// isWorthLoading charges for one more count in Postgres, and reports whether the counts have paid for a load.
func (r *roster) isWorthLoading(env *Env) bool {
	r.rent = min(r.rent+queryCost+arrivalCost*r.arrivals, 1<<30)
	return r.loading == 0 && int64(r.rent) >= r.loadedCount && r.wouldFit(env)
}

func (r *roster) wouldFit(env *Env) bool { return r.loadedCount < int64(env.MaxRosterLen()) }

// isTooLongToAwait assumes that every arrival since the load was a newcomer.
func (r *roster) isTooLongToAwait() bool { return r.loadedCount+int64(r.arrivals) > maxAwaited }

// countSince drops the entries before the retention cutoff, and counts the rest.
// Only those that will expire soon are kept sorted, so a full scan is rare.
func (r *roster) countSince(cutoff visit.Time, env *Env) int {
	if cutoff == 0 || r.rosterEntries == nil {
		return r.len()
	}
	if cutoff >= r.sortedUntil {
		r.expiring, r.sortedUntil = nil, cutoff.Add(min(env.Retention/16, maxLookahead))
		for visitor, at := range r.times {
			if at < r.sortedUntil {
				r.expiring = append(r.expiring, visit.Position{At: at, Key: visitor})
			}
		}
		slices.SortFunc(r.expiring, func(a, b visit.Position) int { return cmp.Compare(a.At, b.At) })
	}
	for ; len(r.expiring) > 0 && r.expiring[0].At < cutoff; r.expiring = r.expiring[1:] {
		if oldest := r.expiring[0]; r.times[oldest.Key] == oldest.At {
			delete(r.times, oldest.Key)
		}
	}
	r.since = max(r.since, cutoff)
	return len(r.times)
}

// BeginRoster must be called before a roster is read, and be followed by FinishRoster.
// The space goes on taking visits meanwhile, and keeps every entry that leaves its list.
func (s *Space) BeginRoster() (generation uint32) {
	s.roster.loading++
	return s.roster.generation
}

// FinishRoster merges the times of all the space's entries with what it has kept since BeginRoster.
// It takes over the map, which is nil if it could not be read.
func (s *Space) FinishRoster(generation uint32, times map[visit.VisitorKey]visit.Time, config *Config) {
	r := &s.roster
	r.loading--
	r.rent = 0
	switch {
	case times == nil || generation != r.generation:
	case len(times) >= config.MaxRosterLen(): // the space has grown since it was loaded, and the read was cut short
		r.loadedCount, r.countHolds = max(r.loadedCount, int64(len(times))), false
	default:
		s.mergeRoster(times, wholeRoster)
	}
}

func (s *Space) mergeRoster(times map[visit.VisitorKey]visit.Time, since visit.Time) {
	r := &s.roster
	if r.rosterEntries != nil {
		for visitor, at := range r.times {
			times[visitor] = max(at, times[visitor])
		}
	}
	r.rosterEntries, r.since = &rosterEntries{times: times}, min(r.since, since)
	s.dropListedFromRoster()
}

func (s *Space) dropListedFromRoster() {
	if s.roster.len() == 0 {
		return
	}
	for _, visitor := range s.list.Visitors() {
		delete(s.roster.times, visit.KeyOfVisitor(visitor))
	}
}
