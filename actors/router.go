package actors

import (
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"footprints/actors/cluster"
	"footprints/actors/command"
	"footprints/actors/leases"
	"footprints/actors/owner"
	"footprints/internal/visit"
)

// maxRetrying bounds the calls that wait for an owner, so that they cannot crowd out those that have one.
const maxRetrying = 1024

var (
	errNoOwner   = visit.Errorf(visit.Unavailable, "no node is serving this space right now")
	errOwnerMute = visit.Errorf(visit.Unknown, "the node that serves this space did not answer")
)

// router carries commands to the owners of their partitions, with one message for each owner.
type router struct {
	leases   *leases.Manager
	local    *owner.Owner
	peers    *cluster.Peers // nil for a standalone node
	retrying *semaphore.Weighted
}

// ask sends a batch to the owner of a partition, which may be this node.
func (r *router) ask(routes *leases.Routes, via visit.Partition, b batch) {
	switch {
	case routes.Local[via]:
		r.local.Serve(b.ctx, b.deadline, b.commands, b.replies)
	case routes.Owners[via] == "" || r.peers == nil || !routes.Valid():
		command.Fail(b.replies, command.ErrNotOwner)
	default:
		if err := r.peers.Ask(b.ctx, b.deadline, via, b.commands, b.replies); err != nil {
			command.Fail(b.replies, err)
		}
	}
}

// retry repeats attempt while owners change, until it is done or the deadline has passed.
func (r *router) retry(b batch, routes *leases.Routes, attempt func(*leases.Routes) (done bool)) {
	if !r.retrying.TryAcquire(1) {
		return
	}
	defer r.retrying.Release(1)
	for pause := 5 * time.Millisecond; time.Until(b.deadline) > pause; pause = min(2*pause, 200*time.Millisecond) {
		if routes.PostgresDown && !routes.Valid() {
			return
		}
		r.leases.Wake()
		select {
		case <-routes.Replaced:
		case <-time.After(pause):
		case <-b.ctx.Done():
			return
		}
		if routes = r.leases.Routes(); attempt(routes) {
			return
		}
	}
}

func isUndelivered(reply command.Reply) bool {
	return reply.Err != nil && (errors.Is(reply.Err, command.ErrNotOwner) || errors.Is(reply.Err, command.ErrNoAnswer))
}

// deliver has each command carried out by its subject's actor. It sends one again only if
// it is known to have done nothing, or is idempotent. A write that may have been carried out never gets a refusal.
func (r *router) deliver(b batch) {
	routes := r.leases.Routes()
	r.scatter(routes, b)
	if !slices.ContainsFunc(b.replies, isUndelivered) {
		return
	}
	inDoubt := make([]bool, len(b.commands))
	toRepeat := func() []int {
		for i, reply := range b.replies {
			inDoubt[i] = inDoubt[i] || errors.Is(reply.Err, command.ErrNoAnswer) && b.commands[i].Traits().Writes
		}
		return safeToRepeat(b.commands, b.replies)
	}
	if items := toRepeat(); len(items) > 0 {
		r.retry(b, routes, func(routes *leases.Routes) bool {
			b.only(items, func(part batch) { r.scatter(routes, part) })
			items = toRepeat()
			return len(items) == 0
		})
	}
	for i, reply := range b.replies {
		if inDoubt[i] && reply.Err != nil {
			b.replies[i].Err = errOwnerMute
		} else if isUndelivered(reply) {
			b.replies[i].Err = errNoOwner
		}
	}
}

// safeToRepeat lists the undelivered commands that may be sent again. A write whose reply was lost
// must be idempotent, and must not land after a later write to its subject that may have been carried out.
func safeToRepeat(commands []command.Command, replies []command.Reply) (items []int) {
	mayBeWritten := map[string]bool{}
	for i, reply := range slices.Backward(replies) {
		traits, lost := commands[i].Traits(), errors.Is(reply.Err, command.ErrNoAnswer)
		overtakes := traits.Writes && mayBeWritten[traits.Subject]
		switch {
		case lost && (!traits.Idempotent || overtakes):
			mayBeWritten[traits.Subject] = true
		case isUndelivered(reply):
			items = append(items, i)
		}
	}
	slices.Reverse(items)
	return items
}

// share is the commands, or the partitions, of one owner.
type share struct {
	via   visit.Partition // any of that owner's
	items []int
}

// sharesOf groups count items by the owner of their partitions.
func sharesOf(routes *leases.Routes, count int, partitionOf func(item int) visit.Partition) (shares []share) {
	for item := range count {
		p := partitionOf(item)
		i := slices.IndexFunc(shares, func(s share) bool { return routes.Owners[s.via] == routes.Owners[p] })
		if i < 0 {
			i, shares = len(shares), append(shares, share{via: p})
		}
		shares[i].items = append(shares[i].items, item)
	}
	return shares
}

// inParallel runs the last share on the caller's goroutine, since there is most often only one.
func inParallel(shares []share, run func(i int, s share)) {
	var others sync.WaitGroup
	for i, s := range shares {
		if i < len(shares)-1 {
			others.Go(func() { run(i, s) })
		} else {
			run(i, s)
		}
	}
	others.Wait()
}

// scatter makes one attempt, with all the owners at once.
func (r *router) scatter(routes *leases.Routes, b batch) {
	if r.peers == nil {
		r.local.Serve(b.ctx, b.deadline, b.commands, b.replies)
		return
	}
	var (
		subject   string
		partition visit.Partition
	)
	shares := sharesOf(routes, len(b.commands), func(i int) visit.Partition {
		if next := b.commands[i].Traits().Subject; i == 0 || next != subject { // most of a profile page has one subject
			subject, partition = next, visit.KeyOfSpace(next).Partition()
		}
		return partition
	})
	inParallel(shares, func(_ int, s share) {
		b.only(s.items, func(part batch) { r.ask(routes, s.via, part) })
	})
}

// broadcast has the owners of the partitions each carry out all the commands, which must be
// command.Scattered and idempotent. It returns every owner's replies, unless some partition had no owner.
func (r *router) broadcast(b batch, partitions []visit.Partition) (answers [][]command.Reply, err error) {
	attempt := func(routes *leases.Routes) bool {
		shares := sharesOf(routes, len(partitions), func(i int) visit.Partition { return partitions[i] })
		parts := make([]batch, len(shares))
		inParallel(shares, func(i int, s share) {
			own := make([]byte, len(s.items))
			for j, item := range s.items {
				own[j] = byte(partitions[item])
			}
			parts[i] = b.with(make([]command.Command, len(b.commands))...)
			for j, c := range b.commands {
				parts[i].commands[j] = c.(command.Scattered).For(own)
			}
			r.ask(routes, s.via, parts[i])
		})
		var left []visit.Partition
		for i, part := range parts {
			if !slices.ContainsFunc(part.replies, isUndelivered) {
				answers = append(answers, part.replies)
				continue
			}
			for _, item := range shares[i].items {
				left = append(left, partitions[item])
			}
		}
		partitions = left
		return len(left) == 0
	}
	if routes := r.leases.Routes(); !attempt(routes) {
		r.retry(b, routes, attempt)
	}
	if len(partitions) > 0 {
		return nil, errNoOwner
	}
	return answers, nil
}
