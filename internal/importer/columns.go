package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// field is something that a row can say.
type field int

const (
	spaceField field = iota
	visitorField
	timeField
	nameField
	countField
	anonymousField
	fieldCount
)

var fieldNames = [fieldCount]string{"space_id", "visitor_id", "visited_at", "visitor_name", "visit_count", "anonymous"}

// preset describes the visitor table of another program.
type preset struct {
	columns [fieldCount]string
	// table is all its columns in order, for dumps that have no header.
	table             []string
	namelessAnonymous bool
	zone              *time.Location
}

var presets = map[string]preset{
	"": {},
	"discuz": {
		columns:           [fieldCount]string{spaceField: "uid", visitorField: "vuid", timeField: "dateline", nameField: "vusername"},
		table:             []string{"uid", "vuid", "vusername", "dateline"},
		namelessAnonymous: true,
	},
	"woltlab": {
		columns: [fieldCount]string{spaceField: "ownerID", visitorField: "userID", timeField: "time"},
		table:   []string{"visitorID", "ownerID", "userID", "time"},
	},
	"discourse": {
		columns: [fieldCount]string{spaceField: "user_profile_id", visitorField: "user_id", timeField: "viewed_at"},
		table:   []string{"id", "user_profile_id", "viewed_at", "ip_address", "user_id"},
		zone:    time.UTC,
	},
}

// column is where a field comes from. With neither name nor position, it is left out.
type column struct {
	name     string
	position int // from 1
	required bool
}

type columns [fieldCount]column

func standardColumns() (c columns) {
	for f, name := range fieldNames {
		c[f] = column{name: name, required: field(f) <= timeField}
	}
	return c
}

// chooseColumns lays the pairs of --columns over a preset's names, and those over the standard ones.
func chooseColumns(p *preset, pairs []string) (columns, error) {
	c := standardColumns()
	for f, name := range p.columns {
		if name != "" {
			c[f] = column{name: name, required: true}
		}
	}
	for _, pair := range pairs {
		name, source, paired := strings.Cut(pair, "=")
		name, source = strings.TrimSpace(name), strings.TrimSpace(source)
		f := field(slices.Index(fieldNames[:], name))
		position, err := strconv.Atoi(source)
		switch {
		case !paired || f < 0:
			return c, fmt.Errorf("--columns: %q is not FIELD=HEADER or FIELD=POSITION, where FIELD is one of %s", pair, strings.Join(fieldNames[:], ", "))
		case source == "" && c[f].required:
			return c, fmt.Errorf("--columns: %s cannot be left out", name)
		case err != nil:
			c[f] = column{name: source, required: source != ""}
		case position < 1:
			return c, fmt.Errorf("--columns: positions count from 1, and %s has %d", name, position)
		default:
			c[f] = column{position: position, required: true}
		}
	}
	return c, c.settleOverlaps()
}

// settleOverlaps lets a column that was asked for take a standard name, as in visitor_id=visitor_name.
func (c *columns) settleOverlaps() error {
	for f := range fieldCount {
		for g := range f {
			switch same := c[f].position == c[g].position && plain(c[f].name) == plain(c[g].name); {
			case !same || c[f] == column{} || f == nameField && g == visitorField && c[f].required:
			case !c[f].required:
				c[f] = column{}
			case !c[g].required:
				c[g] = column{}
			default:
				return fmt.Errorf("--columns: %s and %s cannot come from the same column", fieldNames[g], fieldNames[f])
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

func (c *column) matches(header string) bool { return c.name != "" && plain(c.name) == plain(header) }

// places is the index of each field among a row's cells, or -1.
type places [fieldCount]int

// locate finds the columns in a header, and names the required ones that it lacks.
func (c *columns) locate(header []string) (p places, missing []string) {
	for f := range c {
		if p[f] = slices.IndexFunc(header, c[f].matches); c[f].position > 0 && c[f].position <= len(header) {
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

func (c *columns) needHeader() bool {
	return slices.ContainsFunc(c[:], func(c column) bool { return c.required && c.position == 0 })
}

// record is one row's text, by field.
type record struct {
	text    [fieldCount]string
	present [fieldCount]bool
	// exact is set for a JSON string, which no spreadsheet has been at.
	exact [fieldCount]bool
}

// source is a format of file.
type source interface {
	// read fills in the record that starts at line, and reports whether it is a row at all.
	read(line string, r *record) (isRow bool, err error)
	// ignored names the columns that no field comes from.
	ignored() []string
}
