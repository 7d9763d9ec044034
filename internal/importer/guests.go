package importer

import (
	"fmt"
	"slices"
)

// placeholders are what programs write as the id of a visitor who is not logged in. Any of them could also be a member's id.
var placeholders = map[string]bool{
	"0": true, "-1": true, "-": true, "00000000-0000-0000-0000-000000000000": true, "guest": true, "anonymous": true,
	"None": true, "NaN": true, "nil": true, "undefined": true, "NA": true, "N/A": true, "<NA>": true, "(null)": true, "(NULL)": true, "<null>": true,
}

// guests knows the ids that stand for nobody. Without --guest, it looks for signs of one.
type guests struct {
	ids []string
	// The placeholders that have come as a visitor, in order, and those that have come as a space.
	visitors, spaces []string
}

func (g *guests) is(id string) bool { return slices.Contains(g.ids, id) }

func (g *guests) note(row *Row) {
	if len(g.ids) > 0 {
		return
	}
	if !row.Anonymous && placeholders[row.Visitor] && !slices.Contains(g.visitors, row.Visitor) {
		g.visitors = append(g.visitors, row.Visitor)
	}
	if placeholders[row.Space] && !slices.Contains(g.spaces, row.Space) {
		g.spaces = append(g.spaces, row.Space)
	}
}

// check refuses a placeholder that only ever visits. One with a space of its own is a member.
func (g *guests) check() error {
	for _, id := range g.visitors {
		if !slices.Contains(g.spaces, id) {
			return fmt.Errorf("the visitor %q has no space among the rows, and may stand for everyone who was not logged in: "+
				"add --guest=%[1]q if so, or --guest '' if it is a member", id)
		}
	}
	return nil
}
