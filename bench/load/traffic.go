package load

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// RevisitShare is the chance that a visit comes from someone the space has seen before.
	RevisitShare = 0.7
	// revisitPool is how many of a space's latest newcomers a revisit is drawn from.
	revisitPool = 100
)

// Visit names a space and a visitor by number.
type Visit struct {
	Space, Visitor uint32
	Member         bool // whether Visitor is the number of a space, whose owner is the visitor
}

// Traffic draws visits from a seed. It is for one goroutine at a time.
type Traffic struct {
	random     *rand.Rand
	cumulative []float64 // running sum of the spaces' weights
	newcomers  []uint32  // for each rank, how many distinct visitors its space has had
	spaces     []uint32  // by rank, if confined
	members    bool
}

// NewTraffic spreads visits over spaces by a Zipf law: space k has weight 1/(k+1)^exponent.
// Each space is taken to have had its first `known` visitors already; Known lists those.
func NewTraffic(seed uint64, spaces int, exponent float64, known int) *Traffic {
	t := &Traffic{
		random:     rand.New(rand.NewPCG(seed, 0)),
		cumulative: make([]float64, spaces),
		newcomers:  slices.Repeat([]uint32{uint32(known)}, spaces),
	}
	sum := 0.0
	for k := range t.cumulative {
		sum += math.Pow(float64(k+1), -exponent)
		t.cumulative[k] = sum
	}
	return t
}

// Confine sends the traffic to the given spaces, one for each rank, in place of those numbered from zero.
func (t *Traffic) Confine(spaces []uint32) { t.spaces = spaces }

// AmongMembers makes every visitor the owner of another of the spaces, of which there must be two or more.
// Once all of them have come to a space, its newcomers are those who came longest ago.
func (t *Traffic) AmongMembers() { t.members = true }

// Known is a visit by the nth newcomer to the space of a rank.
func (t *Traffic) Known(rank, nth uint32) Visit {
	if !t.members {
		return Known(t.Ranked(rank), nth)
	}
	others := uint32(len(t.newcomers) - 1)
	visitor := (rank + 1 + (scramble(rank)%others+nth)%others) % (others + 1)
	return Visit{Space: t.Ranked(rank), Visitor: t.Ranked(visitor), Member: true}
}

// Ranked is the space of a rank; the busiest has rank zero.
func (t *Traffic) Ranked(rank uint32) uint32 {
	if t.spaces != nil {
		return t.spaces[rank]
	}
	return rank
}

// Entries is the number of distinct pairs of space and visitor so far, the known ones included.
func (t *Traffic) Entries() (n int64) {
	for _, visitors := range t.newcomers {
		if t.members {
			visitors = min(visitors, uint32(len(t.newcomers)-1))
		}
		n += int64(visitors)
	}
	return n
}

// Space draws a space.
func (t *Traffic) Space() uint32 { return t.Ranked(t.rank()) }

func (t *Traffic) rank() uint32 {
	k, _ := slices.BinarySearch(t.cumulative, t.random.Float64()*t.cumulative[len(t.cumulative)-1])
	return uint32(k)
}

// Chance is true with probability p.
func (t *Traffic) Chance(p float64) bool { return t.random.Float64() < p }

// Next draws a visit. With probability RevisitShare its visitor is one of the last 100 to have
// come to that space for the first time, each as likely; otherwise it is someone new to the space.
func (t *Traffic) Next() Visit {
	rank := t.rank()
	seen := t.newcomers[rank]
	if seen > 0 && t.Chance(RevisitShare) {
		return t.Known(rank, seen-1-t.random.Uint32N(min(seen, revisitPool)))
	}
	t.newcomers[rank]++
	return t.Known(rank, seen)
}

// Known is a visit by the nth distinct visitor of a space. Computing it spares the generator a history.
func Known(space, nth uint32) Visit {
	return Visit{Space: space, Visitor: scramble(scramble(space) + nth)}
}

// scramble is a bijection that scatters neighbours, so that ids do not arrive in index order.
func scramble(n uint32) uint32 {
	for range 2 {
		n = (n ^ n>>16) * 0x9e3779b1
	}
	return n ^ n>>15
}
