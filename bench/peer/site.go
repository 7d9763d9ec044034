package peer

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"time"

	"github.com/redis/rueidis"
)

//go:embed page.lua
var pageLua string

// Site is a web site that calls Valkey itself, with no service between. Valkey holds all its
// spaces, so it never reads Postgres. It knows a member's seen mark from the session, at no cost.
type Site struct {
	writeBehind
	clock
	client                   rueidis.Client
	pageSHA                  string
	spaceLimit, visitorLimit string
}

// Page is what a site shows when someone opens a profile.
type Page struct {
	Recorded             bool
	Visitors             []Entry
	Total, Unique, Today int64
	Unread               int64 // the viewer's own badge
}

// OpenSite connects to the Valkey on a Unix socket. Each concurrent caller gets a
// connection to itself, as a web server's worker has. now gives the time of a visit.
func OpenSite(ctx context.Context, socket string, db *Postgres, spaceLimit, visitorLimit int, now func() time.Time) (*Site, error) {
	client, err := dialValkey(socket, rueidis.ClientOption{DisableAutoPipelining: true})
	if err != nil {
		return nil, err
	}
	sha, err := client.Do(ctx, client.B().ScriptLoad().Script(ringLua+pageLua).Build()).ToString()
	if err != nil {
		client.Close()
		return nil, err
	}
	return &Site{
		db: db, pending: rows{}, now: now, client: client, pageSHA: sha,
		spaceLimit: strconv.Itoa(spaceLimit), visitorLimit: strconv.Itoa(visitorLimit),
	}, nil
}

// Close closes the connections to Valkey.
func (s *Site) Close() { s.client.Close() }

// Pages records each visit and reads its page, all in one round trip.
func (s *Site) Pages(ctx context.Context, visits []Visit) ([]Page, error) {
	s.stamp(visits)
	commands := make(rueidis.Commands, 0, 3*len(visits))
	for i := range visits {
		v := &visits[i]
		commands = append(commands, s.record(v),
			s.client.B().Zrevrange().Key("l"+v.Space).Start(0).Stop(pageSize-1).Withscores().Build(),
			s.client.B().Zcount().Key("l"+v.Visitor).Min("(0").Max("+inf").Build())
	}
	replies := s.client.DoMulti(ctx, commands...)
	pages := make([]Page, len(visits))
	for i := range pages {
		counts, countsErr := replies[3*i].AsIntSlice()
		members, listErr := replies[3*i+1].AsZScores()
		unread, badgeErr := replies[3*i+2].AsInt64()
		if err := errors.Join(countsErr, listErr, badgeErr); err != nil {
			return nil, err
		}
		pages[i] = Page{counts[0] == 1, entriesOf(members), counts[1], counts[2], counts[3], unread}
		visits[i].refused = !pages[i].Recorded
	}
	s.keep(visits)
	return pages, nil
}

// Preload records visits that no limiter will refuse, and reads nothing.
func (s *Site) Preload(ctx context.Context, visits []Visit) error {
	s.stamp(visits)
	commands := make(rueidis.Commands, len(visits))
	for i := range visits {
		commands[i] = s.record(&visits[i])
	}
	for _, reply := range s.client.DoMulti(ctx, commands...) {
		if err := reply.Error(); err != nil {
			return err
		}
	}
	s.keep(visits)
	return nil
}

func (s *Site) record(v *Visit) rueidis.Completed {
	day := digits(v.at / (24 * time.Hour).Microseconds())
	return v.script(s.client, s.pageSHA, s.spaceLimit, s.visitorLimit, day)
}
