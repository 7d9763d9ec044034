package owner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"footprints/actors/command"
	"footprints/actors/query"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// join puts members' profiles into results as they leave the node, so that a rename changes no entry.
type join struct {
	owner  *Owner
	missed []joinTarget // those that the cache could not answer
	// waiting holds the pages that have a missed entry, and so cannot be packed again yet.
	waiting []unpackedPage
}

type unpackedPage struct {
	page    *command.Page
	entries []command.Entry
}

type joinTarget struct {
	visitor    string
	name, data *string // data may be nil
	err        *error  // of the result that they belong to
}

func (t *joinTarget) set(profile visit.Profile) {
	*t.name = cmp.Or(profile.Name, *t.name)
	if t.data != nil {
		*t.data = profile.Data
	}
}

func (j *join) add(key visit.VisitorKey, t joinTarget) {
	if profile, known := j.owner.Feed.Members.Profile(key, t.visitor); known {
		t.set(profile)
	} else {
		j.missed = append(j.missed, t)
	}
}

func (j *join) addPage(page *command.Page, err *error) {
	var (
		room    [command.UsualPage]command.Entry
		keyRoom [command.UsualPage]visit.VisitorKey
		missed  []int
	)
	entries, keys := page.AppendEntries(room[:0]), keyRoom[:0]
	// With the hashing out of the way, the processor waits for several look-ups' memory at once.
	for i := range entries {
		keys = append(keys, visit.KeyOfVisitor(entries[i].Visitor))
	}
	for i, key := range keys {
		e := &entries[i]
		if profile, known := j.owner.Feed.Members.Profile(key, e.Visitor); known {
			e.Name, e.Data = cmp.Or(profile.Name, e.Name), profile.Data
		} else {
			missed = append(missed, i)
		}
	}
	if missed == nil {
		page.SetEntries(entries)
		return
	}
	kept := append([]command.Entry(nil), entries...)
	for _, i := range missed {
		j.missed = append(j.missed, joinTarget{kept[i].Visitor, &kept[i].Name, &kept[i].Data, err})
	}
	j.waiting = append(j.waiting, unpackedPage{page, kept})
}

// finish reads the missed profiles in one query. While Postgres is down, those rows go without
// a name: a list must still be given, and the name of the visit may be one that the member has replaced.
func (j *join) finish(ctx context.Context, deadline time.Time) {
	if len(j.missed) == 0 {
		return
	}
	ids := make([]string, len(j.missed))
	for i := range j.missed {
		ids[i] = j.missed[i].visitor
	}
	var profiles map[string]visit.Profile
	err := j.owner.Gate.Run(ctx, deadline, persistence.ForQuery, func(ctx context.Context) (err error) {
		profiles, err = j.owner.Feed.Members.Fetch(ctx, ids)
		return err
	})
	for _, t := range j.missed {
		switch {
		case err == nil:
			t.set(profiles[t.visitor])
		case errors.Is(err, query.ErrPostgresDown):
			*t.name = ""
		default:
			*t.err = err
		}
	}
	for _, w := range j.waiting {
		w.page.SetEntries(w.entries)
	}
}

func (o *Owner) joinProfiles(ctx context.Context, deadline time.Time, commands []command.Command, replies []command.Reply) {
	if !o.Feed.Members.HasProfiles() {
		return
	}
	j := join{owner: o}
	for i := range replies {
		reply := &replies[i]
		switch result := reply.Result.(type) {
		case *command.Page:
			j.addPage(result, &reply.Err)
		case *command.Relations:
			if visited, ok := commands[i].(*command.ListSpacesVisited); ok {
				key := visit.KeyOfVisitor(visited.Visitor)
				for _, row := range result.Rows {
					j.add(key, joinTarget{visited.Visitor, &row.Name, nil, &reply.Err})
				}
			}
		}
	}
	j.finish(ctx, deadline)
}

// JoinEvents adds profiles to events that are about to leave the node. It replaces with nil the visits of members who have hidden since.
func (o *Owner) JoinEvents(ctx context.Context, events []*command.Event) (err error) {
	j := join{owner: o}
	for i, e := range events {
		if e == nil || e.Removed || e.Visitor == "" {
			continue
		}
		member := visit.KeyOfMember(e.Visitor)
		if o.Feed.Members.State(member) != visit.Visible {
			events[i] = nil
		} else if o.Feed.Members.HasProfiles() {
			j.add(member.Visitor(), joinTarget{e.Visitor, &e.Name, &e.Data, &err})
		}
	}
	j.finish(ctx, time.Now().Add(o.RequestTimeout))
	return err
}

// WaitToShow returns once events up to an LSN may be shown.
func (o *Owner) WaitToShow(ctx context.Context, lsn journal.LSN) error {
	if o.Log.WaitDurable(ctx, lsn) != nil {
		return query.ErrJournal
	}
	if !o.Routes().Valid() {
		return command.ErrNotOwner
	}
	return nil
}
