package owner

import (
	"slices"

	"footprints/actors/command"
	"footprints/actors/host"
	"footprints/actors/space"
	"footprints/internal/visit"
	"footprints/persistence"
)

// A change goes only to the spaces that it concerns, so its cost does not depend on how many others are active.
// Each partition takes a list of changes in one turn, which orders them against its spaces' records.

// partitionState is read and written only in its partition's turns.
type partitionState struct {
	version int64 // of the latest change delivered
	// A space whose snapshot is older than these lacks imported rows, or answered visits from another node's journal.
	importedAt, replayedAt int64
}

// entryChange is a change as one space sees it.
type entryChange struct {
	version int64
	kind    persistence.ChangeKind
	member  visit.MemberKey // zero if the whole space is erased
}

// delivery is a list of changes, sorted by partition.
type delivery struct {
	changes [visit.Partitions][]*persistence.Change
	swept   map[visit.VisitorKey]bool
}

// Deliver implements changes.Listener.
func (o *Owner) Deliver(changes []persistence.Change, version int64) {
	d := &delivery{swept: map[visit.VisitorKey]bool{}}
	for i := range changes {
		switch c := &changes[i]; {
		case c.Sweep != 0:
			d.swept[c.Visitor] = true
			slices.SortFunc(c.Spaces, func(a, b visit.SpaceKey) int { return int(a.Partition()) - int(b.Partition()) })
			for _, p := range c.Partitions {
				d.changes[p] = append(d.changes[p], c)
			}
		case c.Kind != persistence.MemberChanged:
			d.changes[c.Space.Partition()] = append(d.changes[c.Space.Partition()], c)
		}
	}
	o.spaces.Do(visit.AllPartitions(), func(number visit.Partition, p *host.Partition) {
		if p.IsOpen() && len(d.changes[number]) > 0 {
			o.deliverTo(number, p, d)
		}
		o.partitions[number].version = version
	})
}

func (o *Owner) deliverTo(number visit.Partition, p *host.Partition, d *delivery) {
	var unflushed map[visit.VisitorKey]map[visit.SpaceKey]bool
	if len(d.swept) > 0 {
		unflushed = o.Log.UnflushedVisits(number, d.swept)
	}
	state := &o.partitions[number]
	for _, c := range d.changes[number] {
		change := entryChange{version: c.Version, kind: c.Kind, member: c.Member.Key}
		switch {
		case c.Kind == persistence.Rewritten:
			state.importedAt = c.Version
		case c.Kind == persistence.Replayed:
			state.replayedAt = c.Version
		case c.Sweep == 0:
			o.tell(p, c.Space, change)
		default:
			for _, key := range spacesIn(c.Spaces, number) {
				if !unflushed[c.Visitor][key] {
					o.tell(p, key, change)
				}
			}
			for key := range unflushed[c.Visitor] {
				o.tell(p, key, change)
			}
		}
	}
}

// spacesIn picks a partition's keys from among keys that are sorted by partition.
func spacesIn(keys []visit.SpaceKey, p visit.Partition) []visit.SpaceKey {
	byPartition := func(key visit.SpaceKey, p int) int { return int(key.Partition()) - p }
	start, _ := slices.BinarySearchFunc(keys, int(p), byPartition)
	end, _ := slices.BinarySearchFunc(keys, int(p)+1, byPartition)
	return keys[start:end]
}

func (o *Owner) tell(p *host.Partition, key visit.SpaceKey, change entryChange) {
	// Only an active space knows whom its readers were shown. Ending their streams makes them read the list again.
	if !p.Tell(key, func(a host.Actor) { a.(*spaceActor).receiveChange(change) }) {
		o.Events.Drop(key)
	}
}

func (a *spaceActor) receiveChange(c entryChange) {
	if a.loading {
		a.overtaking = append(a.overtaking, c)
	}
	for _, visitor := range a.applyChange(&c) {
		a.owner.Events.Publish(a.key, &command.Event{Removed: true, Visitor: visitor}, a.lsn)
	}
	if a.space.NeedToRead() != space.NeedNothing {
		a.owner.toRefresh.add(a.key)
	}
}

// applyChange returns the ids that have left the latest visitors.
func (a *spaceActor) applyChange(c *entryChange) (removed []string) {
	switch {
	case c.kind == persistence.SweptShown:
		a.space.Invalidate(space.Outdated)
		return nil
	case c.kind == persistence.Unblocked:
		a.space.SetBlocked(c.member.Visitor(), false)
		return nil
	case c.member == visit.MemberKey{}:
		return a.space.Erase()
	case c.kind == persistence.Blocked:
		a.space.SetBlocked(c.member.Visitor(), true)
	}
	if visitor, listed := a.space.Remove(c.member); listed {
		return []string{visitor}
	}
	return nil
}

// Reset implements changes.Listener.
func (o *Owner) Reset(version int64) {
	o.spaces.Do(visit.AllPartitions(), func(number visit.Partition, p *host.Partition) {
		p.StopAll()
		o.Events.DropPartition(number)
		o.partitions[number] = partitionState{version: version}
	})
}
