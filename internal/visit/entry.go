package visit

// ListSize is how many visitors a space keeps in memory, and the longest page that the API gives.
const ListSize = 100

// Entry is one visitor's place in one space's list.
type Entry struct {
	Position
	Visitor, Name, Source string

	// A space's memory does not hold the fields below.

	Count    int64
	Quarters Quarters
	// Mark is one more than the space's Seen.Marks was when the latest posted visit arrived.
	Mark int64
	// Hidden says that the visitor is hidden or banned, so that only they can see the entry.
	Hidden bool
}

// Seen is how far the owner of a space has looked.
type Seen struct {
	At Time
	// Marks counts the times that they have looked, which orders their looks against late visits.
	Marks int64
}

// Max merges two states of one space's mark.
func (s Seen) Max(other Seen) Seen {
	return Seen{At: max(s.At, other.At), Marks: max(s.Marks, other.Marks)}
}

// IsLate reports whether an entry arrived after the owner last looked, although its date says otherwise.
func (s Seen) IsLate(e *Entry) bool { return e.At <= s.At && e.Mark > s.Marks }

// IsUnread reports whether the owner has yet to see an entry.
func (s Seen) IsUnread(e *Entry) bool { return e.At > s.At || s.IsLate(e) }

// Range selects part of a list.
type Range struct {
	After Position // the zero Position starts at the top
	Since Time     // leaves out entries before this
	Limit int
}

// Contains reports whether p lies within the range's bounds, whatever its limit.
func (r *Range) Contains(p Position) bool { return p.At >= r.Since && p.Follows(r.After) }

// Relation is a row of a list other than a space's visitors: a space that someone visited, or a block.
type Relation struct {
	Position
	ID, Name, Source string
	Count            int64
}
