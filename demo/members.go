package main

import (
	"context"
	"slices"
	"time"

	"footprints/client"
)

// member is a row of the site's own table of users.
type member struct{ ID, Name, About string }

var members = []member{
	{"otter", "Otter", "Collects smooth stones, and swims before breakfast."},
	{"fox", "Fox", "Knows every short cut between the wood and the weir."},
	{"owl", "Owl", "Up all night. Please do not call before dusk."},
	{"frog", "Frog", "Sings bass in the pond choir."},
	{"badger", "Badger", "Digging an extension, again."},
	{"rabbit", "Rabbit", "Grows carrots, and has none to spare."},
}

func findMember(id string) (member, bool) {
	i := slices.IndexFunc(members, func(m member) bool { return m.ID == id })
	return members[max(i, 0)], i >= 0
}

// seed gives each member a profile, and three visitors whom they have seen already.
// Footprints needs an avatar's whole address, so it is given the site's origin.
func (s *site) seed(ctx context.Context, origin string) error {
	var batch client.Batch
	var failures []*error
	for i, m := range members {
		avatar := client.Data(`{"avatar": "` + origin + "/static/avatars/" + m.ID + `.svg"}`)
		failures = append(failures, &batch.UpdateProfile(m.ID, client.ProfileChange{Name: &m.Name, Data: &avatar}).Err)
		for n, ago := range []time.Duration{50 * time.Hour, 3 * time.Hour, 25 * time.Minute} {
			visitor := members[(i+len(members)-1-n)%len(members)]
			failures = append(failures, &batch.Record(client.Visit{SpaceID: m.ID, VisitorID: visitor.ID, VisitedAt: time.Now().Add(-ago)}).Err)
		}
		failures = append(failures, &batch.MarkSeen(m.ID, time.Time{}).Err)
	}
	if err := s.footprints.Send(ctx, &batch); err != nil {
		return err
	}
	for _, err := range failures {
		if *err != nil {
			return *err
		}
	}
	return nil
}
