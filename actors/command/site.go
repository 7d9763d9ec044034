package command

import (
	"cmp"

	"footprints/internal/visit"
)

// The commands in this file read across spaces, or are sent by nodes to each other.

func databaseRead(subject string, allowed Role) Traits {
	return Traits{Route: ToDatabase, Subject: subject, Allowed: allowed, TokenHolder: subject, Idempotent: true}
}

func (c *GetMember) Traits() Traits  { return databaseRead(c.Visitor, readers) }
func (c *GetMember) Validate() error { return checkVisitor(c.Visitor) }

func (c *ListBlocks) Traits() Traits  { return databaseRead(c.Space, readers|ManageScope) }
func (c *ListBlocks) Validate() error { return cmp.Or(checkSpace(c.Space), checkLimit(c.Limit)) }

func (*ExportSpaces) Traits() Traits    { return databaseRead("", exporters) }
func (c *ExportSpaces) Validate() error { return cmp.Or(checkVisitor(c.Visitor), checkLimit(c.Limit)) }

func (*ListSpaces) Traits() Traits { return databaseRead("", readers) }

func (c *ListSpaces) Validate() error {
	if len(c.After) != 0 && len(c.After) != len(visit.SpaceKey{}) {
		return visit.Invalidf("cursor is not a next_cursor of this list")
	}
	return checkLimit(c.Limit)
}

func (*ListSpacesVisited) Traits() Traits {
	return Traits{Route: ToOwners, Allowed: readers, Idempotent: true}
}

func (c *ListSpacesVisited) Validate() error {
	return cmp.Or(checkVisitor(c.Visitor), checkLimit(c.Limit))
}

func (c *ListSpacesVisited) For(partitions []byte) Scattered {
	return &ListSpacesVisited{Visitor: c.Visitor, AfterAt: c.AfterAt, AfterKey: c.AfterKey, Limit: c.Limit, Partitions: partitions}
}

func (*Flush) Traits() Traits                  { return Traits{Route: ToOwners, Allowed: exporters, Idempotent: true} }
func (*Flush) Validate() error                 { return nil }
func (*Flush) For(partitions []byte) Scattered { return &Flush{Partitions: partitions} }

func (*CatchUp) Traits() Traits  { return Traits{Route: ToOwners, Idempotent: true} }
func (*CatchUp) Validate() error { return nil }

func (c *CatchUp) For(partitions []byte) Scattered {
	return &CatchUp{Partitions: partitions, Version: c.Version}
}

// Traits does not count a reservation as a write: if its reply is lost, the visit is known not to have been recorded.
func (c *ReserveQuota) Traits() Traits  { return Traits{Route: ToVisitor, Subject: c.Visitor} }
func (c *ReserveQuota) Validate() error { return checkVisitor(c.Visitor) }

func (c *RefundQuota) Traits() Traits  { return Traits{Route: ToVisitor, Subject: c.Visitor} }
func (c *RefundQuota) Validate() error { return checkVisitor(c.Visitor) }
