package peer

import (
	"context"
	"crypto/tls"
	_ "embed"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

// subWindow is a tenth of the limiters' window, which visit.lua takes to be 60 seconds.
const subWindow = 6 * time.Second

var (
	//go:embed list.lua
	listLua string
	//go:embed visit.lua
	visitLua string
	//go:embed refill.lua
	refillLua string
)

// Redis is the usual design: lists and limiters in Redis, written behind to Postgres.
// A visit never waits for Postgres, even for a cold space; the first read completes the list.
type Redis struct {
	client                   rueidis.Client
	db                       *Postgres
	visitSHA, refillSHA      string
	spaceLimit, visitorLimit string

	unflushed atomic.Int64 // pending, and in a flush that has not committed
	mu        sync.Mutex
	pending   rows
	size      int64
}

// OpenRedis connects to the Redis on a Unix socket and loads the scripts.
func OpenRedis(ctx context.Context, socket string, db *Postgres, spaceLimit, visitorLimit int) (*Redis, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{socket},
		DialCtxFn: func(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", addr)
		},
		ForceSingleClient: true,
		DisableCache:      true, // a client-side cache could miss a write that was already answered
		PipelineMultiplex: -1,   // one pipeline, so that the most commands share a write and a sync
		MaxFlushDelay:     20 * time.Microsecond,
	})
	if err != nil {
		return nil, err
	}
	r := &Redis{
		client: client, db: db, pending: rows{},
		spaceLimit: strconv.Itoa(spaceLimit), visitorLimit: strconv.Itoa(visitorLimit),
	}
	for sha, script := range map[*string]string{&r.visitSHA: visitLua, &r.refillSHA: refillLua} {
		if *sha, err = client.Do(ctx, client.B().ScriptLoad().Script(listLua+script).Build()).ToString(); err != nil {
			client.Close()
			return nil, err
		}
	}
	return r, nil
}

// Close closes the connection to Redis.
func (r *Redis) Close() { r.client.Close() }

// Unflushed is the size of the visits that have not reached Postgres.
func (r *Redis) Unflushed() int64 { return r.unflushed.Load() }

// Record runs one script for each visit, in one pipeline, and keeps the accepted ones for the next flush.
func (r *Redis) Record(ctx context.Context, visits []Visit) error {
	commands := make(rueidis.Commands, len(visits))
	for i := range visits {
		v := &visits[i]
		commands[i] = r.client.B().Evalsha().Sha1(r.visitSHA).Numkeys(4).
			Key("l"+v.Space, "n"+v.Space, "s"+v.Space, "v"+v.Space+"\x00"+v.Visitor).
			Arg(v.Visitor, v.Name, digits(v.at), digits(v.at/subWindow.Microseconds()), r.spaceLimit, r.visitorLimit).
			Build()
	}
	replies := r.client.DoMulti(ctx, commands...)

	r.mu.Lock()
	defer r.mu.Unlock()
	for i, reply := range replies {
		accepted, err := reply.AsBool()
		if err != nil {
			return err
		}
		v := &visits[i]
		if v.refused = !accepted; accepted {
			r.pending.add(v)
			size := int64(len(v.Space) + len(v.Visitor) + len(v.Name))
			r.size += size
			r.unflushed.Add(size)
		}
	}
	return nil
}

// Flush upserts what is pending in one statement. After an error the peer must stop.
func (r *Redis) Flush(ctx context.Context) error {
	r.mu.Lock()
	folded, size := r.pending, r.size
	r.pending, r.size = make(rows, len(folded)), 0
	r.mu.Unlock()
	if len(folded) == 0 {
		return nil
	}
	if err := r.db.upsert(ctx, folded); err != nil {
		return err
	}
	r.unflushed.Add(-size)
	return nil
}

// Recent reads a list with one command. The empty member leads a complete list; without it, this is a miss.
func (r *Redis) Recent(ctx context.Context, space string, limit int) ([]Entry, error) {
	read := r.client.B().Zrevrange().Key("l" + space).Start(0).Stop(int64(limit)).Withscores().Build()
	members, err := r.client.Do(ctx, read).AsZScores()
	if err == nil && (len(members) == 0 || members[0].Member != "") {
		members, err = r.refill(ctx, space, limit)
	}
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(members)-1)
	for i, member := range members[1:] {
		entries[i].Visitor, entries[i].Name, _ = strings.Cut(member.Member, "\x00")
		entries[i].At = int64(member.Score)
	}
	return entries, nil
}

// refill merges, never replaces, so the visits that Postgres has not seen yet stay in the list.
func (r *Redis) refill(ctx context.Context, space string, limit int) ([]rueidis.ZScore, error) {
	stored, err := r.db.Recent(ctx, space, listSize)
	if err != nil {
		return nil, err
	}
	args := append(make([]string, 0, 1+3*len(stored)), strconv.Itoa(limit))
	for _, entry := range stored {
		args = append(args, entry.Visitor, entry.Name, digits(entry.At))
	}
	merge := r.client.B().Evalsha().Sha1(r.refillSHA).Numkeys(2).Key("l"+space, "n"+space).Arg(args...).Build()
	return r.client.Do(ctx, merge).AsZScores()
}

func digits(n int64) string { return strconv.FormatInt(n, 10) }
