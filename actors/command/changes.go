package command

import (
	"cmp"

	"footprints/internal/visit"
)

// The commands in this file commit to Postgres before they are answered.

func spaceChange(space string, allowed Role) Traits {
	return Traits{Route: SpaceChange, Subject: space, Allowed: allowed, TokenHolder: space, Writes: true, Idempotent: true}
}

func memberChange(visitor string, allowed Role) Traits {
	return Traits{Route: MemberChange, Subject: visitor, Allowed: allowed, Writes: true, Idempotent: true}
}

func (c *RemoveEntry) Traits() Traits  { return spaceChange(c.Space, writers|ManageScope) }
func (c *RemoveEntry) Validate() error { return cmp.Or(checkSpace(c.Space), checkVisitor(c.Visitor)) }

func (c *Block) Traits() Traits { return spaceChange(c.Space, writers|ManageScope) }

func (c *Block) Validate() error {
	return cmp.Or(visit.CheckNewID("space_id", c.Space), visit.CheckNewID("visitor_id", c.Visitor))
}

func (c *Unblock) Traits() Traits  { return spaceChange(c.Space, writers|ManageScope) }
func (c *Unblock) Validate() error { return cmp.Or(checkSpace(c.Space), checkVisitor(c.Visitor)) }

func (c *EraseSpace) Traits() Traits  { return spaceChange(c.Space, FullKey) }
func (c *EraseSpace) Validate() error { return checkSpace(c.Space) }

func (c *EraseVisitor) Traits() Traits  { return memberChange(c.Visitor, FullKey) }
func (c *EraseVisitor) Validate() error { return checkVisitor(c.Visitor) }

func (c *UpdateMember) Traits() Traits { return memberChange(c.Visitor, writers) }

func (c *UpdateMember) Validate() error {
	if c.State != nil {
		if _, err := visit.ParseState("state", *c.State); err != nil {
			return err
		}
	}
	return cmp.Or(visit.CheckNewID("visitor_id", c.Visitor), visit.CheckName("name", c.GetName()), visit.CheckData("data", c.GetData()))
}
