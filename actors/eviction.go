package actors

import (
	"math"
	"time"
)

const (
	sweepInterval = time.Second
	// tidyInterval is how often a space that gets no calls still drops what has expired or been erased.
	tidyInterval = time.Minute
	// evictTogether spaces go for each look at all the partitions.
	evictTogether = 8
)

// touch makes r the most recently used space of its partition.
func (p *partition) touch(r *resident) {
	p.unlink(r)
	head := &p.byUse
	r.newer, r.older = head, head.older
	r.older.newer, head.older = r, r
	if r.older == head {
		p.coldest.Store(int64(r.space.usedAt))
	}
}

func (p *partition) unlink(r *resident) {
	if r.newer == nil {
		return
	}
	r.newer.older, r.older.newer = r.older, r.newer
	switch head := &p.byUse; {
	case r.older != head:
	case r.newer == head:
		p.coldest.Store(math.MaxInt64)
	default:
		p.coldest.Store(int64(r.newer.space.usedAt))
	}
	r.newer, r.older = nil, nil
}

// evictColdest stops the least recently used space, if there is one.
func (p *partition) evictColdest() {
	if r := p.byUse.newer; r != &p.byUse {
		p.stop(r, nil)
		p.node.counters.evictions.Add(1)
	}
}

// trim evicts the node's least recently used spaces until the rest fit in their share of memory.
func (n *Node) trim() {
	over := func() bool { return n.counters.spaceBytes.Load() > n.config.MaxSpaceBytes }
	for over() {
		coldest := n.partitions[0]
		for _, p := range n.partitions {
			if p.coldest.Load() < coldest.coldest.Load() {
				coldest = p
			}
		}
		if coldest.coldest.Load() == math.MaxInt64 {
			return
		}
		coldest.do(func(p *partition) {
			for i := 0; i < evictTogether && over(); i++ {
				p.evictColdest()
			}
		})
	}
}

// evictIdle waits while Postgres is down, since an evicted space could not come back.
func (n *Node) evictIdle() {
	if n.leases.Routes().PostgresDown {
		return
	}
	idleSince := int64(n.ClusterTime() - n.config.IdleTimeout)
	for _, p := range n.partitions {
		if p.coldest.Load() <= idleSince {
			p.do(func(p *partition) {
				for p.coldest.Load() <= idleSince {
					p.evictColdest()
				}
			})
		}
	}
}

func (p *partition) tidy() {
	for _, r := range p.spaces {
		if r.held == nil {
			p.tell(r, tidy{})
		}
	}
}

func (n *Node) sweepRegularly() {
	const sweepsToTidy = int(tidyInterval / sweepInterval)
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for sweep := 0; ; sweep++ {
		select {
		case <-n.life.Done():
			return
		case <-ticker.C:
		}
		n.evictIdle()
		n.trim()
		n.events.sweep()
		for p := sweep % sweepsToTidy; p < len(n.partitions); p += sweepsToTidy {
			n.partitions[p].do((*partition).tidy)
		}
	}
}
