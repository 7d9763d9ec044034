// Package archive writes a whole database as JSON Lines, and restores one from them.
package archive

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"strings"

	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	// Format 2 only adds to format 1, so one reader takes both.
	formatVersion = 2
	versionKey    = `"footprints_export"`
	endKind       = "end"

	// Limits far past any real value, which keep sums from overflowing.
	maxTime  = 253402300800e6
	maxCount = 1e14
)

// Recognizes reports whether a file that starts with this line is an export.
func Recognizes(firstLine string) bool {
	return strings.HasPrefix(firstLine, "{") && strings.Contains(firstLine, versionKey)
}

// header is the first line.
type header struct {
	Version    int    `json:"footprints_export"`
	ID         string `json:"id"`
	ExportedAt string `json:"exported_at"`
}

// line is any other: a persistence.Item, or the end marker. Keys are hex, since JSON tools round large numbers.
type line struct {
	Kind       persistence.ItemKind `json:"type"`
	Space      string               `json:"space_id,omitzero"`
	Visitor    string               `json:"visitor_id,omitzero"`
	Name       string               `json:"visitor_name,omitzero"`
	Source     string               `json:"source,omitzero"`
	Data       string               `json:"data,omitzero"`
	State      string               `json:"state,omitzero"`
	MemberKey  string               `json:"member_key,omitzero"`
	SpaceKey   string               `json:"space_key,omitzero"`
	VisitorKey string               `json:"visitor_key,omitzero"`
	At         int64                `json:"micros,omitzero"`
	Count      int64                `json:"visits,omitzero"`
	Anonymous  int64                `json:"anonymous_visits,omitzero"`
	Minutes    [][2]int64           `json:"minutes,omitzero"`
	Quarters   []byte               `json:"quarters,omitzero"`
	Late       bool                 `json:"late,omitzero"`
	Receipts   []byte               `json:"receipts,omitzero"`
	Items      int64                `json:"items,omitzero"`
}

func lineOf(item *persistence.Item) line {
	l := line{
		Kind: item.Kind, Space: item.Space, Visitor: item.Visitor, Name: item.Name, Source: item.Source, Data: item.Data,
		At: int64(item.At), Count: item.Count, Anonymous: item.Anonymous, Receipts: item.Receipts, Quarters: item.Quarters, Late: item.Late,
	}
	if item.Kind == persistence.MemberItem {
		l.MemberKey, l.State = hex.EncodeToString(item.Member[:]), item.State.String()
	}
	if item.Kind == persistence.TombstoneItem {
		l.SpaceKey = hex.EncodeToString(item.Scope.Space[:])
		l.VisitorKey = hex.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(item.Scope.Visitor)))
	}
	for _, c := range item.Minutes {
		l.Minutes = append(l.Minutes, [2]int64{c.Slot, c.Visits})
	}
	return l
}

var errOutOfRange = errors.New("a time or a count is missing or out of range")

// parseLine gives none of the decoder's own messages, which quote the line.
func parseLine(text []byte) (l line, err error) {
	if json.Unmarshal(text, &l, json.RejectUnknownMembers(true)) != nil {
		return l, errors.New("this is not a line of an export; the file may have been cut short or edited")
	}
	return l, nil
}

// item refuses whatever the tables could not hold.
func (l *line) item() (persistence.Item, error) {
	item := persistence.Item{
		Kind: l.Kind, Space: l.Space, Visitor: l.Visitor, Name: l.Name, Source: l.Source,
		At: visit.Time(l.At), Count: l.Count, Anonymous: l.Anonymous, Receipts: l.Receipts, Quarters: l.Quarters, Late: l.Late,
	}
	err := cmp.Or(within(l.At, 0, maxTime), within(l.Count, 0, maxCount), within(l.Anonymous, 0, l.Count))
	for _, m := range l.Minutes {
		item.Minutes = append(item.Minutes, visit.Count{Slot: m[0], Visits: m[1]})
		err = cmp.Or(err, within(m[0], 0, maxTime/60e6), within(m[1], 1, maxCount))
	}
	switch l.Kind {
	case persistence.TombstoneItem:
		keys, notHex := hex.DecodeString(l.SpaceKey + l.VisitorKey)
		if notHex != nil || len(keys) != 24 || [24]byte(keys) == [24]byte{} {
			return item, errors.New("space_key and visitor_key must be 32 and 16 hex digits, not all zero")
		}
		item.Space, item.Scope = "", persistence.Scope{Space: visit.SpaceKey(keys), Visitor: visit.VisitorKey(binary.BigEndian.Uint64(keys[16:]))}
		return item, cmp.Or(err, within(l.At, 1, maxTime))
	case persistence.MemberItem:
		return l.member()
	case persistence.VisitorItem:
		err = cmp.Or(err, within(l.Count, 1, maxCount), visit.CheckName("visitor_name", l.Name), visit.CheckSource("source", l.Source), checkQuarters(&item))
		fallthrough
	case persistence.BlockItem:
		err = cmp.Or(err, within(l.At, 1, maxTime), visit.CheckID("visitor_id", l.Visitor))
	case persistence.ReceiptsItem:
		err = cmp.Or(err, persistence.CheckReceipts(l.Receipts))
	case persistence.SpaceItem, persistence.CountsItem:
	default:
		return item, errors.New("the line's type is unknown")
	}
	return item, cmp.Or(err, visit.CheckID("space_id", l.Space))
}

func (l *line) member() (persistence.Item, error) {
	item := persistence.Item{Kind: l.Kind, Visitor: l.Visitor, Name: l.Name, Data: l.Data}
	key, err := hex.DecodeString(l.MemberKey)
	if err != nil || len(key) != len(item.Member) {
		return item, errors.New("member_key must be 32 hex digits")
	}
	item.Member = visit.MemberKey(key)
	if item.State, err = visit.ParseState("state", l.State); err != nil || l.Visitor+l.Name+l.Data == "" {
		return item, err
	}
	if visit.KeyOfMember(l.Visitor) != item.Member {
		return item, errors.New("member_key is not that of visitor_id")
	}
	return item, cmp.Or(visit.CheckID("visitor_id", l.Visitor), visit.CheckName("visitor_name", l.Name), visit.CheckData("data", l.Data))
}

// checkQuarters requires the entry's quarter-hours to run backwards from its time.
func checkQuarters(item *persistence.Item) error {
	e := visit.Entry{At: item.At, Quarters: visit.Quarters(item.Quarters)}
	previous := item.At.Quarter() + 1
	for quarter := range e.AllQuarters() {
		if err := within(quarter, 0, previous-1); err != nil {
			return err
		}
		previous = quarter
	}
	return nil
}

func within(value, low, high int64) error {
	if value < low || value > high {
		return errOutOfRange
	}
	return nil
}

// Contents counts an export's items by kind.
type Contents map[persistence.ItemKind]int64

// Items counts them all.
func (c Contents) Items() (sum int64) {
	for _, n := range c {
		sum += n
	}
	return sum
}
