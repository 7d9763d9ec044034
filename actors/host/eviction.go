package host

import (
	"math"
	"time"

	"footprints/internal/visit"
)

const (
	// evictTogether actors go for each search of the partitions for the coldest.
	evictTogether = 8
	// Reordering an actor touches three others, so it is done once a step: a small part of the IdleTimeout.
	useSteps   = 64
	maxUseStep = 5 * time.Second
)

// touch notes a use. Within a step it only leaves a flag, which earns the actor a second chance when memory is short.
func (p *Partition) touch(a *activation, now time.Duration) {
	if now <= a.usedAt && a.newer != nil {
		a.usedAgain = true
	} else {
		p.makeNewest(a, now)
	}
}

// makeNewest rounds the time up by a step, so that no actor counts as idle early.
func (p *Partition) makeNewest(a *activation, now time.Duration) {
	head := &p.byUse
	a.usedAt, a.usedAgain = now+min(p.host.config.IdleTimeout/useSteps, maxUseStep), false
	p.unlink(a)
	a.newer, a.older = head, head.older
	a.older.newer, head.older = a, a
	if a.older == head {
		p.coldest.Store(int64(a.usedAt))
	}
}

func (p *Partition) unlink(a *activation) {
	if a.newer == nil {
		return
	}
	a.newer.older, a.older.newer = a.older, a.newer
	if head := &p.byUse; a.older == head {
		coldest := int64(math.MaxInt64)
		if a.newer != head {
			coldest = int64(a.newer.usedAt)
		}
		p.coldest.Store(coldest)
	}
	a.newer, a.older = nil, nil
}

// leastRecentlyUsed is nil if every actor is loading, or there is none.
func (p *Partition) leastRecentlyUsed() *activation {
	if a := p.byUse.newer; a != &p.byUse {
		return a
	}
	return nil
}

func (p *Partition) evict(a *activation) {
	p.stop(a, ErrClosed)
	p.host.evictions.Add(1)
}

// Trim evicts the least recently used actors until the rest fit in MaxBytes.
func (h *Host) Trim() {
	limit := h.config.MaxBytes()
	for h.bytes.Load() > limit {
		coldest := 0
		for i, p := range h.partitions {
			if p.coldest.Load() < h.partitions[coldest].coldest.Load() {
				coldest = i
			}
		}
		if h.partitions[coldest].coldest.Load() == math.MaxInt64 {
			return
		}
		h.do(visit.Partition(coldest), func(p *Partition) {
			for range evictTogether {
				switch a := p.leastRecentlyUsed(); {
				case a == nil || h.bytes.Load() <= limit:
				case a.usedAgain:
					p.makeNewest(a, h.config.Now())
					return // another partition may now have the coldest
				default:
					p.evict(a)
				}
			}
		})
	}
}

// EvictIdle evicts the actors that have had no message for the IdleTimeout.
func (h *Host) EvictIdle() {
	now := h.config.Now()
	idleSince := now - h.config.IdleTimeout
	for number, p := range h.partitions {
		if p.coldest.Load() > int64(idleSince) {
			continue
		}
		h.do(visit.Partition(number), func(p *Partition) {
			for a := p.leastRecentlyUsed(); a != nil && a.usedAt <= idleSince; a = p.leastRecentlyUsed() {
				if h.config.KeepIdle != nil && h.config.KeepIdle(a.key) {
					p.makeNewest(a, now)
				} else {
					p.evict(a)
				}
			}
		})
	}
}

// Tidy has the actors of a partition drop what has expired.
func (h *Host) Tidy(partition visit.Partition) {
	h.do(partition, func(p *Partition) {
		for _, a := range p.activations.all() {
			p.tell(a, Actor.Tidy)
		}
	})
}
