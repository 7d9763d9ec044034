package importer

import (
	"slices"
	"strconv"
	"time"
)

// Kind says what the rows are.
type Kind string

// The values of --kind.
const (
	Visits   Kind = "visits"
	Blocks   Kind = "blocks"
	Seen     Kind = "seen"
	Profiles Kind = "profiles"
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
	sourceField
	dataField
	stateField
	fieldCount
)

// schemas holds the standard columns of each kind, under the names that the API gives them.
var schemas = map[Kind]columns{
	Visits: {
		spaceField:     {name: "space_id", required: true},
		visitorField:   {name: "visitor_id", required: true},
		timeField:      {name: "visited_at", required: true},
		nameField:      {name: "visitor_name"},
		countField:     {name: "visit_count"},
		anonymousField: {name: "anonymous"},
		sourceField:    {name: "source"},
	},
	Blocks: {
		spaceField:   {name: "space_id", required: true},
		visitorField: {name: "visitor_id", required: true},
		timeField:    {name: "blocked_at"},
	},
	Seen: {
		spaceField: {name: "space_id", required: true},
		timeField:  {name: "seen_at", alias: "until", required: true},
	},
	Profiles: {
		visitorField: {name: "visitor_id", required: true},
		nameField:    {name: "name", alias: "visitor_name"},
		dataField:    {name: "data", alias: "visitor_data"},
		stateField:   {name: "state"},
	},
}

// fields lists those that the kind has.
func (k Kind) fields() (fields []field) {
	for f := range fieldCount {
		if schemas[k][f].name != "" {
			fields = append(fields, f)
		}
	}
	return fields
}

// Headers lists the names of the kind's standard columns.
func (k Kind) Headers() (names []string) {
	for _, f := range k.fields() {
		names = append(names, schemas[k][f].name)
	}
	return names
}

// Describe shows how a row was understood, with a value for each of Headers. Text is quoted, so that stray spaces show.
func (k Kind) Describe(row *Row) (values []string) {
	all := [fieldCount]string{
		spaceField: strconv.Quote(row.Space), visitorField: strconv.Quote(row.Visitor), timeField: "now",
		nameField: strconv.Quote(row.Name), countField: strconv.FormatInt(row.Count, 10), anonymousField: strconv.FormatBool(row.Anonymous),
		sourceField: strconv.Quote(row.Source), dataField: strconv.Quote(row.Data), stateField: row.State,
	}
	if row.Anonymous {
		all[visitorField] = "anonymous"
	}
	if row.At > 0 {
		all[timeField] = row.At.Std().Format(time.RFC3339Nano)
	}
	for _, f := range k.fields() {
		values = append(values, all[f])
	}
	return values
}

// fieldNamed returns -1 for a name that the kind does not have.
func (k Kind) fieldNamed(name string) field {
	standard := schemas[k]
	return field(slices.IndexFunc(standard[:], func(c column) bool { return c.matches(name) }))
}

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
