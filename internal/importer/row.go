package importer

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"footprints/internal/visit"
)

const maxCount = 1_000_000_000

// Row is a good row. The fields that its Kind lacks are zero.
type Row struct {
	Space, Visitor string
	At             visit.Time // zero for a block that has no date
	Name, Source   string
	Data, State    string // of a profile; empty leaves them as they are

	// Anonymous visits use Visitor for the checks alone. It must never be written anywhere.
	Anonymous bool
	Count     int64
	// Total makes Count all the visitor's visits to the space so far, and not only new ones.
	Total bool
}

// record is one row's text, by field.
type record struct {
	text    [fieldCount]string
	present [fieldCount]bool
	// exact is set for a JSON string or a database's value, which no spreadsheet has been at.
	exact [fieldCount]bool
}

var (
	scientific = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)
	floatID    = regexp.MustCompile(`^\d+\.0+$`)
	grouped    = regexp.MustCompile(`^\d{1,3}([,\p{Zs}]\d{3})+$`)
)

// rounded reports whether text is what a spreadsheet makes of a long number.
func rounded(text string) bool { return strings.Contains(text, "+") && scientific.MatchString(text) }

// errBlank marks a row that is in order, but asks for nothing.
var errBlank = errors.New("the row has nothing to import")

// rules turn records into rows.
type rules struct {
	*layout
	times             timeReader
	guests            guests
	namelessAnonymous bool
	addCounts         bool
}

// row leaves in r, after an error, only what may be written down.
func (ru *rules) row(r *record) (Row, error) {
	if ru.guests.is(r.text[visitorField]) {
		r.text[visitorField] = ""
		if ru.kind != Visits {
			return Row{}, errBlank
		}
	}
	switch ru.kind {
	case Blocks:
		return ru.block(r)
	case Seen:
		return ru.seen(r)
	case Profiles:
		return ru.profile(r)
	}
	anonymous, err := ru.isAnonymous(r)
	if err != nil {
		*r = record{}
		return Row{}, err
	}
	row, err := ru.visit(r, anonymous)
	if anonymous {
		r.text[visitorField], r.text[nameField] = "", ""
	}
	return row, err
}

func (ru *rules) isAnonymous(r *record) (bool, error) {
	flag := strings.TrimSpace(r.text[anonymousField])
	flagged, understood := parseYesNo(flag)
	switch {
	case flag != "" && !understood:
		return false, errors.New("anonymous must be true or false")
	case flagged:
		return true, nil
	case !r.present[visitorField]:
		return false, errors.New("visitor_id is missing; name its key with --columns, or make it null for a guest")
	case ru.namelessAnonymous && !r.present[nameField]:
		return false, errors.New("visitor_name is missing; for an anonymous visit, make it empty")
	}
	return strings.TrimSpace(r.text[visitorField]) == "" || ru.namelessAnonymous && strings.TrimSpace(r.text[nameField]) == "", nil
}

func (ru *rules) visit(r *record, anonymous bool) (row Row, err error) {
	row = Row{Space: r.text[spaceField], Visitor: r.text[visitorField], Anonymous: anonymous, Count: 1}
	if !anonymous {
		row.Name, row.Source = r.text[nameField], r.text[sourceField]
		err = cmp.Or(ru.checkID(r, visitorField), visit.CheckName("visitor_name", row.Name), checkSource(row.Source))
	}
	if err = cmp.Or(ru.checkID(r, spaceField), err); err != nil {
		return row, err
	}
	if row.At, err = ru.times.read(r.text[timeField]); err != nil {
		return row, err
	}
	if count := strings.TrimSpace(r.text[countField]); count != "" {
		row.Total = !ru.addCounts
		row.Count, err = parseCount(count)
	}
	return row, err
}

func checkSource(source string) error {
	if err := visit.CheckSource("source", source); err != nil {
		return fmt.Errorf("%w; --ignore-columns source leaves the column out", err)
	}
	return nil
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseFloat(text, 64)
	if err != nil && grouped.MatchString(text) {
		count, err = strconv.ParseFloat(strings.Join(strings.Fields(strings.ReplaceAll(text, ",", "")), ""), 64)
	}
	// 1.000 is a thousand in much of the world.
	if err != nil || count < 1 || count > maxCount || count != math.Trunc(count) || strings.HasSuffix(text, ".000") {
		return 0, fmt.Errorf("visit_count must be a whole number from 1 to %d", maxCount)
	}
	return int64(count), nil
}

// isUnset reports whether a time that may be missing is.
func isUnset(time string) bool {
	time = strings.TrimSpace(time)
	return time == "" || time == "0" || strings.HasPrefix(time, "0000-00-00")
}

func (ru *rules) block(r *record) (row Row, err error) {
	row = Row{Space: r.text[spaceField], Visitor: r.text[visitorField]}
	err = cmp.Or(ru.checkID(r, spaceField), ru.checkID(r, visitorField))
	if err == nil && !isUnset(r.text[timeField]) {
		row.At, err = ru.times.read(r.text[timeField])
	}
	return row, err
}

func (ru *rules) seen(r *record) (row Row, err error) {
	row = Row{Space: r.text[spaceField]}
	if err := ru.checkID(r, spaceField); err != nil {
		return row, err
	}
	if isUnset(r.text[timeField]) {
		return row, errBlank
	}
	row.At, err = ru.times.read(r.text[timeField])
	return row, err
}

func (ru *rules) profile(r *record) (row Row, err error) {
	row = Row{Visitor: r.text[visitorField], Name: r.text[nameField], State: strings.ToLower(strings.TrimSpace(r.text[stateField]))}
	if row.State != "" {
		_, err = visit.ParseState("state", row.State)
	}
	if data := jsontext.Value(r.text[dataField]); len(data) > 0 {
		_ = data.Compact() // CheckData refuses what this cannot read
		row.Data = string(data)
	}
	err = cmp.Or(ru.checkID(r, visitorField), visit.CheckName("name", row.Name), visit.CheckData("data", row.Data), err)
	if err == nil && row.Name+row.Data+row.State == "" {
		return row, errBlank
	}
	return row, err
}

func (ru *rules) checkID(r *record, f field) error {
	id, name := r.text[f], ru.names[f]
	if !r.exact[f] && rounded(id) {
		return fmt.Errorf("%s looks like 1.23E+17, a long number that a spreadsheet has rounded; save the file again with that column as text", name)
	}
	if !r.exact[f] && strings.Contains(id, ".0") && floatID.MatchString(id) {
		return fmt.Errorf("%s looks like 123.0, an id that was turned into a float; save the file again with that column as text", name)
	}
	return visit.CheckNewID(name, id)
}
