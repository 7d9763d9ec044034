package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"footprints/internal/visit"
)

const maxCount = 1_000_000_000

// Row is a good row of a file.
type Row struct {
	visit.Visit
	Count int64
	// Total makes Count all the visitor's visits to the space so far, and not only new ones.
	Total bool
}

var (
	scientific = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)
	floatID    = regexp.MustCompile(`^\d+\.0+$`)
	grouped    = regexp.MustCompile(`^\d{1,3}([,\p{Zs}]\d{3})+$`)

	truths = map[string]bool{
		"1": true, "true": true, "t": true, "yes": true, "y": true,
		"0": false, "false": false, "f": false, "no": false, "n": false, "": false,
	}
)

// rounded reports whether text is what a spreadsheet makes of a long number.
func rounded(text string) bool { return strings.Contains(text, "+") && scientific.MatchString(text) }

// rules turn records into rows.
type rules struct {
	times             timeReader
	namelessAnonymous bool
	addCounts         bool
	now               visit.Time
}

func (ru *rules) isAnonymous(r *record) (bool, error) {
	flagged, understood := truths[strings.ToLower(strings.TrimSpace(r.text[anonymousField]))]
	switch {
	case !understood:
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

func (ru *rules) row(r *record, anonymous bool) (row Row, err error) {
	row = Row{Visit: visit.Visit{Space: r.text[spaceField], Visitor: r.text[visitorField], Anonymous: anonymous}, Count: 1}
	if !anonymous {
		row.Name, err = r.text[nameField], checkID(r, visitorField)
	}
	if err = cmp.Or(checkID(r, spaceField), err, visit.CheckName("visitor_name", row.Name)); err != nil {
		return row, err
	}
	if row.At, err = ru.times.read(r.text[timeField]); err != nil {
		return row, err
	}
	if count := strings.TrimSpace(r.text[countField]); count != "" {
		row.Total = !ru.addCounts
		if grouped.MatchString(count) {
			count = strings.Join(strings.Fields(strings.ReplaceAll(count, ",", "")), "")
		}
		if row.Count, err = strconv.ParseInt(strings.TrimSuffix(count, ".0"), 10, 64); err != nil || row.Count < 1 || row.Count > maxCount {
			return row, fmt.Errorf("visit_count must be a whole number from 1 to %d", maxCount)
		}
	}
	return row, visit.CheckVisitTime("visited_at", row.At, ru.now)
}

func checkID(r *record, f field) error {
	switch id := r.text[f]; {
	case r.exact[f]:
	case rounded(id):
		return fmt.Errorf("%s looks like 1.23E+17, a long number that a spreadsheet has rounded; save the file again with that column as text", fieldNames[f])
	case strings.Contains(id, ".0") && floatID.MatchString(id):
		return fmt.Errorf("%s looks like 123.0, an id that was turned into a float; save the file again with that column as text", fieldNames[f])
	}
	return visit.CheckID(fieldNames[f], r.text[f])
}
