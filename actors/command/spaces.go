package command

import (
	"cmp"
	"slices"

	"footprints/internal/visit"
)

// The commands in this file go to a space's actor.

// MaxRows is the longest page of any list. The HTTP API allows less for most.
const MaxRows = 1000

// maxEdges leaves room for every day since 1970, which a person's export asks for.
const maxEdges = 100_000

func spaceRead(space string, scopes Role) Traits {
	return Traits{Route: ToSpace, Subject: space, Allowed: readers | scopes, TokenHolder: space, Idempotent: true}
}

func checkSpace(id string) error   { return visit.CheckID("space_id", id) }
func checkVisitor(id string) error { return visit.CheckID("visitor_id", id) }

func checkLimit(limit int32) error {
	if limit < 1 || limit > MaxRows {
		return visit.Invalidf("limit must be a whole number from 1 to %d", MaxRows)
	}
	return nil
}

// Traits never lets a visit be sent twice. One with an idempotency key would count once,
// but its caller would be told "duplicate" for a visit that it sent only once.
func (c *RecordVisit) Traits() Traits {
	t := Traits{Route: ToSpace, Subject: c.Space, Allowed: writers | RecordKey, Writes: true}
	switch {
	case c.Backfill:
		t.Allowed = FullKey
	case c.WithUnread:
		t.Allowed = writers // the badge is a read, which a record key may not make
	case c.Name == "" && c.At == 0 && c.IdempotencyKey == 0:
		t.Allowed, t.TokenHolder = t.Allowed|RecordScope, c.Visitor
	}
	return t
}

func (c *RecordVisit) Validate() error {
	if c.Visitor != "" || !c.Anonymous {
		if err := visit.CheckNewID("visitor_id", c.Visitor); err != nil {
			return err
		}
	}
	if c.At != 0 && visit.Time(c.At) < visit.EarliestVisit {
		return visit.Invalidf("visited_at is before 1990, so it is in the wrong unit or is a date written as a number")
	}
	return cmp.Or(visit.CheckNewID("space_id", c.Space), visit.CheckName("visitor_name", c.Name), visit.CheckSource("source", c.Source))
}

var reasons = [...]string{
	Outcome_UNDECIDED: "unavailable", Outcome_RECORDED: "recorded", Outcome_SELF: "self", Outcome_DUPLICATE: "duplicate",
	Outcome_BLOCKED: "blocked", Outcome_BANNED: "banned", Outcome_ERASED: "erased", Outcome_EXPIRED: "expired", Outcome_REPEAT: "repeat",
	Outcome_SPACE_LIMITED: "rate_limited", Outcome_VISITOR_LIMITED: "rate_limited", Outcome_VISITOR_TOTAL_LIMITED: "rate_limited",
}

// Reason names the outcome as the API does.
func (r *VisitResult) Reason() string {
	if r.Outcome < 0 || int(r.Outcome) >= len(reasons) {
		return "ignored" // by a newer node, for a reason that this one does not know
	}
	return reasons[r.Outcome]
}

// LimitScope names the limit that refused the visit, as the API does. It is empty if none did.
func (r *VisitResult) LimitScope() string {
	switch r.Outcome {
	case Outcome_SPACE_LIMITED:
		return "space"
	case Outcome_VISITOR_LIMITED:
		return "visitor"
	case Outcome_VISITOR_TOTAL_LIMITED:
		return "visitor_total"
	}
	return ""
}

func (c *ListVisitors) Traits() Traits {
	t := spaceRead(c.Space, ReadScope)
	t.ReadsOthers = c.WithMutual
	return t
}

func (c *ListVisitors) Validate() error { return cmp.Or(checkSpace(c.Space), checkLimit(c.Limit)) }

func (c *GetVisitor) Traits() Traits  { return spaceRead(c.Space, ReadScope) }
func (c *GetVisitor) Validate() error { return cmp.Or(checkSpace(c.Space), checkVisitor(c.Visitor)) }

func (c *GetStats) Traits() Traits  { return spaceRead(c.Space, BadgeScope|ReadScope) }
func (c *GetStats) Validate() error { return checkSpace(c.Space) }

func (c *GetCounts) Traits() Traits { return spaceRead(c.Space, BadgeScope|ReadScope) }

func (c *GetCounts) Validate() error {
	if len(c.Edges) < 2 || len(c.Edges) > maxEdges || !slices.IsSorted(c.Edges) {
		return visit.Invalidf("the range must have from 1 to %d buckets, in order", maxEdges-1)
	}
	return checkSpace(c.Space)
}

func (c *MarkSeen) Traits() Traits {
	return Traits{Route: ToSpace, Subject: c.Space, Allowed: writers | ManageScope, TokenHolder: c.Space, Writes: true, Idempotent: true}
}

func (c *MarkSeen) Validate() error { return visit.CheckNewID("space_id", c.Space) }
