package visit

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// MaxData is the size limit of a member's data, in bytes of compact JSON.
const MaxData = 1 << 10

// MemberKey stands for a visitor id in profiles and states: the first 16 bytes of its SHA-256.
type MemberKey [16]byte

// KeyOfMember hashes a visitor id.
func KeyOfMember(id string) MemberKey { return MemberKey(KeyOfSpace(id)) }

// Visitor is the shorter key of the same id, which entries use.
func (k MemberKey) Visitor() VisitorKey {
	return VisitorKey(nonZero(int64(binary.BigEndian.Uint64(k[:]))))
}

// State says whether others can see a member. The numbers are stored.
type State uint8

// The states of a member.
const (
	Visible State = iota
	Hidden
	Banned
)

var stateNames = []string{Visible: "visible", Hidden: "hidden", Banned: "banned"}

func (s State) String() string { return stateNames[s] }

// ParseState reads the name of a State.
func ParseState(field, name string) (State, error) {
	i := slices.Index(stateNames, name)
	if i < 0 {
		return 0, Invalidf("%s must be visible, hidden or banned", field)
	}
	return State(i), nil
}

// Profile is what a site has said about a member. Either field may be empty.
type Profile struct {
	Name string
	Data string // a compact JSON object
}

// CheckData refuses what cannot be a member's data. Empty stands for none.
func CheckData(field, data string) error {
	switch {
	case data == "":
		return nil
	case len(data) > MaxData:
		return Invalidf("%s is %d bytes long; the limit is %d", field, len(data), MaxData)
	case data[0] != '{' || !utf8.ValidString(data) || !json.Valid([]byte(data)):
		return Invalidf("%s must be a JSON object in UTF-8", field)
	}
	return nil
}
