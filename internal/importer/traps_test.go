package importer_test

import (
	"strings"
	"testing"

	"footprints/internal/importer"
)

const (
	annRow  = "bob ann 1700000000000"
	annJSON = `{"space_id":"bob","visitor_id":"ann","visited_at":1700000000}`
)

func TestAnUnusedColumnOfFlagsStopsTheImport(t *testing.T) {
	const start = "space_id,visitor_id,visited_at,stealth\nbob,ann,1700000000,"
	for _, value := range []string{"t", "0", "1", "TRUE", "no", "FALSCH", "\x01"} {
		file{text: start + value + "\nbob,ann,1700000000,"}.expect(t, annRow, annRow, `refused: …--ignore-columns "stealth"`)
	}
	file{text: start + "1\nbob,ann,1700000000,2"}.expect(t, annRow, annRow)
	file{text: start + "NULL"}.expect(t, annRow)
	file{text: start + "1", IgnoreColumns: []string{"Stealth"}}.expect(t, annRow)
	file{text: start + "1", Format: columns("anonymous=stealth")}.expect(t, "bob (anonymous) 1700000000000")
	file{text: "space_id,visitor_id,visited_at,is_anon\nbob,ann,1700000000,1", Format: columns("anonymous=")}.expect(t, annRow)
	file{text: "bob,ann,1700000000,1", Format: columns("space_id=1,visitor_id=2,visited_at=3")}.expect(t, annRow)

	flagged := strings.Replace(annJSON, "}", `,"stealth":true}`, 1)
	file{text: annJSON + "\n" + flagged}.expect(t, annRow, annRow, "refused: …stealth")
	file{text: "[" + flagged + "]"}.expect(t, annRow, "refused: …stealth")
	file{text: `{"ok":true,"rows":[` + annJSON + "]}"}.expect(t, annRow)
}

func TestAnSQLDumpIsRefusedWhateverItsColumnsLookLike(t *testing.T) {
	positions := columns("space_id=2,visitor_id=1,visited_at=3")
	for _, f := range []file{
		{text: "INSERT INTO `visits` VALUES\n(7,1,1700000000,1),\n(8,1,1700000001,1);\n", Format: positions},
		{text: "(7,1,1700000000,1),\n", Format: positions},
		{text: "-- a dump\ninsert ignore into visits (space_id, visitor_id, visited_at) values\n(7, 1, 1700000000);\n"},
		{text: "COPY public.visits (a, b, c) FROM stdin;\n7\t1\t1700000000\n\\.\n", Format: positions},
		{text: "INSERT INTO visits VALUES " + strings.Repeat("(7,1,1700000000),", 100_000), Format: positions},
	} {
		f.expect(t, "refused: this is an SQL dump…mysql://")
	}
	file{text: header + "bob,ann,1700000000,INSERT INTO x"}.expect(t, annRow+" INSERT INTO x")
}

func TestADateThatDisprovesTheOrderStopsTheImport(t *testing.T) {
	for _, c := range [][3]string{{"dmy", "04/13/2013", "mdy"}, {"mdy", "13/04/2013", "dmy"}, {"", "04.13.2013", "mdy"}} {
		file{Timezone: "UTC", DateOrder: c[0], text: header + "bob,ann," + c[1]}.expect(t, "refused: line 2…--date-order "+c[2])
	}
}

func TestGuests(t *testing.T) {
	const guest, zero, text = "bob (anonymous) 1700000000000", "bob 0 1700000000000", header + "bob,0,1700000000\n"
	file{text: header + "bob,null,1700000000\nbob,#N/A,1700000000"}.expect(t, guest, guest)
	file{text: text}.expect(t, zero, `refused: …--guest="0"`)
	file{text: header + "bob,-1,1700000000\n"}.expect(t, "bob -1 1700000000000", `refused: …--guest="-1"`)
	file{text: text + "0,ann,1700000000"}.expect(t, zero, "0 ann 1700000000000")
	file{text: text, Guests: []string{""}}.expect(t, zero)
	file{text: text + "bob,x,1700000000,Guest", Guests: []string{"x", "0"}}.expect(t, guest, guest)
}

func TestJSONInAnyWrapper(t *testing.T) {
	const rows = `{"space_id":"bob","visitor_id":1234567890123456701,"visited_at":1700000000,"tags":[{"space_id":1}]},` + "\n" + annJSON
	for _, text := range []string{
		"[" + rows + "]",
		"\uFEFF[\r\n" + rows + "\r\n]\r\n",
		`{"select * from visits":[` + "\n" + rows + "\n]}",
		`{"source":"db","count":2,"result":{"rows":[` + strings.ReplaceAll(rows, "\n", "") + `]}}`,
		`[{"type":"header"},{"type":"table","name":"visits","data":[` + rows + `]}]`,
		`{"hits":[{"_source":` + strings.Replace(rows, ",\n", `},{"_source":`, 1) + `}]}`,
		`{"a":` + strings.Replace(rows, ",\n", `,"b":`, 1) + `}`,
		strings.NewReplacer(",\n", "\n", "{", "{\n  ").Replace(rows),
	} {
		file{text: text}.expect(t, "bob 1234567890123456701 1700000000000", annRow)
	}
	file{text: "[" + strings.Repeat(" ", 2<<10) + annJSON + strings.Repeat(" ", 2<<20) + "]"}.expect(t, annRow)
	file{text: `[{},` + annJSON + `,{"space_id":"bob"},{"other":1}]`}.expect(t, annRow, "row 2: …none of their keys", "row 3: …visitor_id", "row 4: …none of their keys")
	file{text: "[" + annJSON + ",{"}.expect(t, annRow, "refused: …cut short after row 1")
	file{text: "[" + annJSON + ",]"}.expect(t, annRow, "refused: …not valid JSON at byte")
	file{text: `[{"owner":1}]`}.expect(t, "refused: …--columns")
	file{text: `{"today":[` + annJSON + `],"deleted":[` + annJSON + `]}`}.expect(t, annRow, `refused: …both "today" and "deleted"`)
	file{text: `[{"space_id":"` + "\xb0\xb2" + `"}]`}.expect(t, "refused: …--encoding")
}

func TestMongoValues(t *testing.T) {
	const want = "65ba01 9007199254740993 1700000000250"
	file{text: header + `ObjectId(65ba01),"NumberLong(""9007199254740993"")",2023-11-14T22:13:20.250Z`}.expect(t, want)
	for _, date := range []string{`"2023-11-14T22:13:20.25Z"`, `{"$numberLong":"1700000000250"}`, `1700000000250`} {
		row := `{"_id":{"$oid":"1"},"space_id":{"$oid":"65ba01"},"visitor_id":{"$numberLong":"9007199254740993"},"visited_at":{"$date":` + date + `}}`
		file{text: row}.expect(t, want)
		file{text: "[" + row + "]"}.expect(t, want)
	}
	file{text: `{"space_id":{"$oid":"1","x":2},"visitor_id":1,"visited_at":1e9}`}.expect(t, "line 1: …string or a number")
}

func TestUntilAndSource(t *testing.T) {
	const text = "space_id,visitor_id,visited_at,source\nbob,ann,1700000000,search\nbob,cy,1700000001,\nbob,di,2099-01-01T00:00:00Z,"
	file{text: text, Until: "2023-11-14 22:13:21", Timezone: "UTC"}.expect(t, annRow+" search")
	file{text: text, Until: "1700000001", IgnoreColumns: []string{"source"}}.expect(t, annRow)
	file{text: text, Until: "2023-11-14 22:13:21"}.expect(t, "refused: --until…no time zone")
	file{text: "target,source,visited_at\nbob,ann,1700000000", Format: columns("space_id=target,visitor_id=source")}.expect(t, annRow)
}

func TestOtherKinds(t *testing.T) {
	blocks, seen, profiles := importer.Format{Kind: importer.Blocks}, importer.Format{Kind: importer.Seen}, importer.Format{Kind: importer.Profiles}
	file{Format: blocks, text: "space_id,visitor_id,blocked_at\nbob,ann,1700000000\nbob,cy,\nbob,,\n"}.expect(t, annRow, "bob cy 0", "line 4: …visitor_id")
	file{Format: blocks, text: header + "bob,ann,1700000000,"}.expect(t, "bob ann 0", "refused: …suggests visits")
	blocks.Columns = []string{"space_id=2", "visitor_id=1"}
	for _, text := range []string{"7,8\n", "blocked,blocker\n7,8\n", "My blocks\n7,8\n"} {
		file{Format: blocks, text: text}.expect(t, "8 7 0")
	}
	file{Format: seen, text: "space_id;seen_at\nbob;1700000000\ncy;0\ndi;NULL\ned;soon"}.expect(t, "bob 1700000000000", "line 5: seen_at…must be")
	file{Format: profiles, text: "visitor_id,name,data,state\nann,Ann,\"{\"\"a\"\": 1}\",Hidden\ncy,,,\ndi,,[1],\ned,,,gone"}.
		expect(t, `ann 0 Ann {"a":1} hidden`, "line 4: …JSON object", "line 5: …visible, hidden or banned")
	file{Format: profiles, text: `[{"visitor_id":7,"visitor_name":"Ann","data":{"a": [1]}}]`}.expect(t, `7 0 Ann {"a":[1]}`)
	file{Format: profiles, text: "visitor_id,name,incognito\nann,Ann,1"}.expect(t, "ann 0 Ann", "refused: …incognito")
	file{Format: profiles, text: "visitor_id,nick\nann,Ann"}.expect(t, "refused: …--columns")
}
