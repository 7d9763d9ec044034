package command

import "footprints/internal/visit"

func (c *Subscribe) Traits() Traits  { return spaceRead(c.Space, ReadScope) }
func (c *Subscribe) Validate() error { return checkSpace(c.Space) }

func (*PollEvents) Traits() Traits { return Traits{Route: ToNode, Idempotent: true} }

func (c *PollEvents) Validate() error {
	for _, key := range c.Unwatch {
		if len(key) != len(visit.SpaceKey{}) {
			return visit.Invalidf("unwatch must hold the keys of spaces")
		}
	}
	return nil
}
