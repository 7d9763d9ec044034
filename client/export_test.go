package client_test

import (
	"io"
	"strings"
	"testing"
)

// A proxy that speaks HTTP/1.0 to the server cannot tell a broken answer from a whole one, and ends both cleanly.
func TestExportCutOffCleanly(t *testing.T) {
	const whole = `{"id":"a}\"","stats":{"unread":1},"spaces":[{"space_id":"}"},{"space_id":"b"}]}`
	for length := range len(whole) {
		c, _ := scripted(t, answer{200, "", whole[:length]})
		if c.ExportTo(t.Context(), "ann", io.Discard) == nil {
			t.Errorf("ExportTo accepts %q", whole[:length])
		}
		if _, err := c.Export(t.Context(), "ann"); err == nil {
			t.Errorf("Export accepts %q", whole[:length])
		}
	}
	c, _ := scripted(t, answer{200, "", "<style>p{}</style>"})
	equal(t, "a proxy's page is an error", c.ExportTo(t.Context(), "ann", io.Discard) != nil, true)
	c, _ = scripted(t, answer{200, "", whole + "\n"})
	var copied strings.Builder
	check(t, c.ExportTo(t.Context(), "ann", &copied))
	equal(t, "the copy", copied.String(), whole+"\n")
}
