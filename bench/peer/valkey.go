package peer

import (
	"context"
	"crypto/tls"
	_ "embed"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// subWindow is a tenth of the limiters' window, which visit.lua takes to be 60 seconds.
const subWindow = 6 * time.Second

var (
	//go:embed list.lua
	listLua string
	//go:embed ring.lua
	ringLua string
	//go:embed visit.lua
	visitLua string
	//go:embed refill.lua
	refillLua string
)

// Valkey is the usual design: lists and limiters in Valkey, written behind to Postgres.
// A visit never waits for Postgres, even for a cold space; the first read completes the list.
type Valkey struct {
	writeBehind
	client                   rueidis.Client
	visitSHA, refillSHA      string
	spaceLimit, visitorLimit string
}

// OpenValkey connects to the Valkey on a Unix socket and loads the scripts.
func OpenValkey(ctx context.Context, socket string, db *Postgres, spaceLimit, visitorLimit int) (*Valkey, error) {
	client, err := dialValkey(socket, rueidis.ClientOption{
		PipelineMultiplex: -1, // one pipeline, so that the most commands share a write and a sync
		MaxFlushDelay:     20 * time.Microsecond,
	})
	if err != nil {
		return nil, err
	}
	r := &Valkey{
		client: client, db: db, pending: rows{},
		spaceLimit: strconv.Itoa(spaceLimit), visitorLimit: strconv.Itoa(visitorLimit),
	}
	for sha, script := range map[*string]string{&r.visitSHA: ringLua + visitLua, &r.refillSHA: refillLua} {
		if *sha, err = client.Do(ctx, client.B().ScriptLoad().Script(listLua+script).Build()).ToString(); err != nil {
			client.Close()
			return nil, err
		}
	}
	return r, nil
}

func dialValkey(socket string, option rueidis.ClientOption) (rueidis.Client, error) {
	option.InitAddress, option.ForceSingleClient = []string{socket}, true
	option.DisableCache = true // a client-side cache could miss a write that was already answered
	option.DialCtxFn = func(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
		return dialer.DialContext(ctx, "unix", addr)
	}
	return rueidis.NewClient(option)
}

// Close closes the connection to Valkey.
func (r *Valkey) Close() { r.client.Close() }

// Record runs one script for each visit, in one pipeline, and keeps the accepted ones for the next flush.
func (r *Valkey) Record(ctx context.Context, visits []Visit) error {
	commands := make(rueidis.Commands, len(visits))
	for i := range visits {
		commands[i] = visits[i].script(r.client, r.visitSHA, r.spaceLimit, r.visitorLimit)
	}
	for i, reply := range r.client.DoMulti(ctx, commands...) {
		accepted, err := reply.AsBool()
		if err != nil {
			return err
		}
		visits[i].refused = !accepted
	}
	r.keep(visits)
	return nil
}

// script calls visit.lua or page.lua, which take the same keys and start with the same arguments.
func (v *Visit) script(client rueidis.Client, sha string, settings ...string) rueidis.Completed {
	return client.B().Evalsha().Sha1(sha).Numkeys(4).
		Key("l"+v.Space, "n"+v.Space, "s"+v.Space, "v"+v.Space+"\x00"+v.Visitor).
		Arg(v.Visitor, v.Name, digits(v.at), digits(v.at/subWindow.Microseconds())).Arg(settings...).Build()
}

// Recent reads a list with one command.
func (r *Valkey) Recent(ctx context.Context, space string, limit int) ([]Entry, error) {
	return r.list(ctx, r.client.Do(ctx, r.read(space, limit)), space, limit)
}

// RecentOfEach reads lists in one pipeline.
func (r *Valkey) RecentOfEach(ctx context.Context, reads []Read) (lists [][]Entry, err error) {
	commands := make(rueidis.Commands, len(reads))
	for i, read := range reads {
		commands[i] = r.read(read.Space, read.Limit)
	}
	lists = make([][]Entry, len(reads))
	for i, reply := range r.client.DoMulti(ctx, commands...) {
		if lists[i], err = r.list(ctx, reply, reads[i].Space, reads[i].Limit); err != nil {
			return nil, err
		}
	}
	return lists, nil
}

func (r *Valkey) read(space string, limit int) rueidis.Completed {
	return r.client.B().Zrevrange().Key("l" + space).Start(0).Stop(int64(limit)).Withscores().Build()
}

// list decodes the reply to a read. The empty member leads a complete list; without it, this is a miss.
func (r *Valkey) list(ctx context.Context, reply rueidis.RedisResult, space string, limit int) ([]Entry, error) {
	members, err := reply.AsZScores()
	if err == nil && (len(members) == 0 || members[0].Member != "") {
		members, err = r.refill(ctx, space, limit)
	}
	if err != nil {
		return nil, err
	}
	return entriesOf(members[1:]), nil
}

func entriesOf(members []rueidis.ZScore) []Entry {
	entries := make([]Entry, len(members))
	for i, member := range members {
		entries[i].Visitor, entries[i].Name, _ = strings.Cut(member.Member, "\x00")
		entries[i].At = int64(member.Score)
	}
	return entries
}

// refill merges, never replaces, so the visits that Postgres has not seen yet stay in the list.
func (r *Valkey) refill(ctx context.Context, space string, limit int) ([]rueidis.ZScore, error) {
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
