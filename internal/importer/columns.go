package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// column is where a field comes from. With neither name nor position, it is left out.
type column struct {
	name, alias string
	position    int // from 1
	required    bool
}

type columns [fieldCount]column

// layout is all that the flags say about the columns of an input.
type layout struct {
	kind   Kind
	names  [fieldCount]string // what messages call each field
	wanted columns
	// known is the columns of a preset's table, for a dump without a header.
	known  []string
	unused unusedColumns
}

// newLayout lays the pairs of --columns over a preset's names, and those over the standard ones.
func newLayout(kind Kind, from *preset, pairs, ignored []string) (*layout, error) {
	l := &layout{kind: kind, wanted: schemas[kind], known: from.table}
	for f := range l.wanted {
		l.names[f] = l.wanted[f].name
	}
	l.unused.onPurpose = slices.Concat(ignored, from.table)
	for f, name := range from.columns {
		if name != "" {
			l.wanted[f] = column{name: name, required: true}
		}
	}
	for _, pair := range pairs {
		if err := l.choose(pair); err != nil {
			return nil, fmt.Errorf("--columns: %w", err)
		}
	}
	for f := range l.wanted {
		c := &l.wanted[f]
		if !slices.ContainsFunc(ignored, c.matches) {
			continue
		}
		if c.required {
			return nil, fmt.Errorf("--ignore-columns: %s is needed for %s", c.name, l.names[f])
		}
		*c = column{}
	}
	return l, l.settleOverlaps()
}

func (l *layout) choose(pair string) error {
	name, header, paired := strings.Cut(pair, "=")
	name, header = strings.TrimSpace(name), strings.TrimSpace(header)
	f := l.kind.fieldNamed(name)
	position, notNumber := strconv.Atoi(header)
	switch {
	case !paired || f < 0:
		return fmt.Errorf("%q is not FIELD=HEADER or FIELD=POSITION, where FIELD is one of %s", pair, strings.Join(l.kind.Headers(), ", "))
	case header == "" && l.wanted[f].required:
		return fmt.Errorf("%s cannot be left out", name)
	case notNumber != nil:
		l.wanted[f] = column{name: header, required: header != ""}
	case position < 1:
		return fmt.Errorf("positions count from 1, and %s has %d", name, position)
	default:
		l.wanted[f] = column{position: position, required: true}
	}
	// The standard column of a field that was pointed elsewhere, or nowhere, has been thought of.
	l.unused.onPurpose = append(l.unused.onPurpose, l.names[f])
	l.unused.anonymousChosen = l.unused.anonymousChosen || f == anonymousField
	return nil
}

// settleOverlaps lets a column that was asked for take a standard name, as in visitor_id=source.
func (l *layout) settleOverlaps() error {
	c := &l.wanted
	for f := range fieldCount {
		for g := range f {
			same := c[f] != column{} && c[f].position == c[g].position && plain(c[f].name) == plain(c[g].name)
			idIsName := f == nameField && g == visitorField && c[f].required
			switch {
			case !same || idIsName:
				continue
			case !c[f].required:
				c[f] = column{}
			case !c[g].required:
				c[g] = column{}
			default:
				return fmt.Errorf("--columns: %s and %s cannot come from the same column", l.names[g], l.names[f])
			}
		}
	}
	return nil
}

// plain is a header without what people vary: case, spaces and punctuation.
func plain(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, header)
}

func (c *column) matches(header string) bool {
	return c.name != "" && plain(c.name) == plain(header) || c.alias != "" && plain(c.alias) == plain(header)
}

// places is the index of each field among a row's cells, or -1.
type places [fieldCount]int

// locate finds the columns in a header, and names the required ones that it lacks.
func (c *columns) locate(header []string) (p places, missing []string) {
	for f := range c {
		p[f] = slices.IndexFunc(header, c[f].matches)
		if c[f].position > 0 && c[f].position <= len(header) {
			p[f] = c[f].position - 1
		}
		if p[f] < 0 && c[f].position > 0 {
			missing = append(missing, "number "+strconv.Itoa(c[f].position))
		} else if p[f] < 0 && c[f].required {
			missing = append(missing, c[f].name)
		}
	}
	return p, missing
}

// checkDistinct refuses a header in which a wanted name comes twice.
func (c *columns) checkDistinct(header []string, p *places) error {
	for f, at := range p {
		if at >= 0 && slices.ContainsFunc(header[at+1:], c[f].matches) {
			return fmt.Errorf("two columns are called %s; choose one by position with --columns", c[f].name)
		}
	}
	return nil
}

func (c *columns) needHeader() bool {
	return slices.ContainsFunc(c[:], func(c column) bool { return c.required && c.position == 0 })
}

// required lists the names of the columns that every row must have.
func (c *columns) required() []string {
	_, missing := c.locate(nil)
	return missing
}
