package visit

// ListSize is how many visitors a space keeps in memory, and the longest page.
const ListSize = 100

// Entry is one visitor's place in one space's list.
type Entry struct {
	Position
	Visitor string
	Name    string
	Source  string
	Count   int64 // zero when read from memory, which does not know it
}

// PageQuery asks for part of a space's list.
type PageQuery struct {
	Space  string
	After  Position // the zero Position starts at the top
	Since  Time     // leaves out entries before this
	Limit  int
	Counts bool // fill in Entry.Count
}

// Page is part of a space's list, newest first.
type Page struct {
	Entries []Entry
	More    bool
	SeenAt  Time
}

// IsNew reports whether the entry came after the owner last looked.
func (p *Page) IsNew(e *Entry) bool { return e.At > p.SeenAt }

// Stats sums up a space.
type Stats struct {
	Total     int64
	Anonymous int64
	Unique    int64
	Today     int64
	Unread    int
	SeenAt    Time
	Allowance Allowance
}

// Link is a row of a list other than a space's visitors: a space that someone visited, or a block.
type Link struct {
	Position
	ID    string
	Name  string
	Count int64
}
