package importer

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"footprints/internal/importer/spool"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	// lanes write side by side, each to its own share of the partitions, so neither waits for the other's locks.
	lanes    = 2
	runBytes = 8 << 20
	// maskedRows is how many anonymous rows are checked against the blocks at once.
	maskedRows = 10_000
)

// Plan says what to do with the rows.
type Plan struct {
	Kind   Kind
	Source string // for the list of imports
	// Distinct says that equal rows are one visit that was read twice.
	Distinct bool
	MarkSeen bool
}

// Loader sorts rows by space, or profiles by member, and then writes them to the store.
type Loader struct {
	plan    Plan
	store   *persistence.Store
	sorters [lanes]*spool.Sorter
	encoded []byte
	// fingerprint is a sum over the rows, so their order does not matter.
	fingerprint int64

	// masked rows are anonymous but named their visitor. That must not reach the disk even as a
	// hash, so they wait in memory to be checked against the blocks and bans.
	masked        []persistence.ImportRow
	maskedMembers []visit.MemberKey
	banned        map[visit.MemberKey]bool // nil until it is needed
	counts        persistence.ImportCounts
}

// NewLoader returns a Loader that must be closed.
func NewLoader(store *persistence.Store, plan Plan) *Loader {
	l := &Loader{store: store, plan: plan}
	for i := range l.sorters {
		l.sorters[i] = spool.New(runBytes)
	}
	return l
}

// Close removes the temporary files.
func (l *Loader) Close() {
	for _, sorter := range l.sorters {
		sorter.Close()
	}
}

// Add takes the next row.
func (l *Loader) Add(ctx context.Context, row *Row) error {
	r := persistence.ImportRow{SpaceKey: visit.KeyOfSpace(row.Space), Space: row.Space, Data: row.Data}
	r.At, r.Count = row.At, row.Count
	if row.Visitor != "" && !row.Anonymous {
		r.Key, r.Visitor, r.Name, r.Source = visit.KeyOfVisitor(row.Visitor), row.Visitor, row.Name, row.Source
	}
	if row.State != "" {
		state, _ := visit.ParseState("state", row.State) // Read has checked it
		r.State = &state
	}
	switch {
	case l.plan.Kind == Profiles:
		r.SpaceKey = visit.SpaceKey(visit.KeyOfMember(row.Visitor)) // only to sort by
	case row.Total:
		r.Receipt = persistence.ReceiptFor(r.SpaceKey, r.Key, 0)
	default:
		r.Receipt = persistence.ReceiptFor(r.SpaceKey, r.Key, row.At)
	}
	if !row.Anonymous || row.Visitor == "" {
		return l.spool(&r)
	}
	r.Space = strings.Clone(r.Space) // or it would keep its whole line in memory
	l.masked, l.maskedMembers = append(l.masked, r), append(l.maskedMembers, visit.KeyOfMember(row.Visitor))
	if len(l.masked) < maskedRows {
		return nil
	}
	return l.spoolMasked(ctx)
}

func (l *Loader) spoolMasked(ctx context.Context) (err error) {
	if len(l.masked) == 0 {
		return nil
	}
	if l.banned == nil {
		if l.banned, err = l.store.Banned(ctx); err != nil {
			return err
		}
	}
	scopes := make([]persistence.Scope, len(l.masked))
	for i, member := range l.maskedMembers {
		scopes[i] = persistence.Scope{Space: l.masked[i].SpaceKey, Visitor: member.Visitor()}
	}
	blocked, err := l.store.BlockedAmong(ctx, scopes)
	for i := 0; i < len(l.masked) && err == nil; i++ {
		switch {
		case l.banned[l.maskedMembers[i]]:
			l.counts.Banned++
		case blocked[scopes[i]]:
			l.counts.Blocked++
		default:
			err = l.spool(&l.masked[i])
		}
	}
	l.masked, l.maskedMembers = l.masked[:0], l.maskedMembers[:0]
	return err
}

// A spooled row is SpaceKey, Receipt and At, which it is sorted by, then Key, Count, State plus one,
// the lengths of Space, Visitor, Source and Name, and those texts followed by Data.
const (
	stateAt = spool.KeySize + 8 + 4
	textsAt = stateAt + 1 + 3 + 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (l *Loader) spool(r *persistence.ImportRow) error {
	var state byte
	if r.State != nil {
		state = byte(*r.State) + 1
	}
	b := append(append(l.encoded[:0], r.SpaceKey[:]...), r.Receipt[:]...)
	b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(r.At)), uint64(r.Key))
	b = append(binary.BigEndian.AppendUint32(b, uint32(r.Count)), state, byte(len(r.Space)), byte(len(r.Visitor)), byte(len(r.Source)))
	b = binary.BigEndian.AppendUint16(b, uint16(len(r.Name)))
	for _, text := range [...]string{r.Space, r.Visitor, r.Source, r.Name, r.Data} {
		b = append(b, text...)
	}
	l.encoded, l.fingerprint = b, l.fingerprint+int64(crc32.Checksum(b, castagnoli))
	return l.sorters[int(r.SpaceKey.Partition())*lanes/visit.Partitions].Add(b)
}

func unspool(b []byte) (r persistence.ImportRow) {
	r.SpaceKey, r.Receipt = visit.SpaceKey(b), persistence.ReceiptID(b[16:])
	r.At, r.Key = visit.Time(binary.BigEndian.Uint64(b[32:])), visit.VisitorKey(binary.BigEndian.Uint64(b[40:]))
	r.Count = int64(binary.BigEndian.Uint32(b[48:]))
	if b[stateAt] > 0 {
		r.State = new(visit.State(b[stateAt] - 1))
	}
	rest, lengths := string(b[textsAt:]), b[stateAt+1:]
	r.Space, rest = rest[:lengths[0]], rest[lengths[0]:]
	r.Visitor, rest = rest[:lengths[1]], rest[lengths[1]:]
	r.Source, rest = rest[:lengths[2]], rest[lengths[2]:]
	name := binary.BigEndian.Uint16(lengths[3:])
	r.Name, r.Data = rest[:name], rest[name:]
	return r
}
