package importer_test

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"footprints/internal/importer"
	"footprints/internal/visit"
)

var now = visit.TimeOf(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))

const header = "space_id,visitor_id,visited_at,visitor_name\n"

type file struct {
	importer.Format
	text, encoding string
	input          importer.Input // in place of text

	// These are for load.
	markSeen, distinct bool
	now                visit.Time
}

func columns(pairs string) importer.Format {
	return importer.Format{Columns: strings.Split(pairs, ",")}
}

// read describes each row as "space visitor time name" or "line N: problem", and then any refusal.
func (f file) read(t *testing.T) (outcome string, rejects []byte) {
	t.Helper()
	input := f.input
	if input == nil {
		lines, err := importer.NewLines(strings.NewReader(f.text), cmp.Or(f.encoding, "utf-8"))
		if err != nil {
			return "refused: " + err.Error(), nil
		}
		input = lines
	}
	var (
		parts   []string
		written bytes.Buffer
	)
	writer := importer.NewRejectWriter(&written, cmp.Or(f.Kind, importer.Visits))
	_, err := importer.Read(t.Context(), input, &f.Format, now, importer.Sink{
		Good: func(r *importer.Row) error {
			visitor := r.Visitor
			if r.Anonymous {
				visitor = "(anonymous)"
			}
			words := []string{r.Space, visitor, fmt.Sprint(r.At.Millis()), r.Name, r.Source, r.Data, r.State}
			text := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
			if r.Count > 1 {
				text += fmt.Sprint(" x", r.Count)
			}
			parts = append(parts, text)
			return nil
		},
		Bad: func(r *importer.Reject) error {
			parts = append(parts, fmt.Sprintf("%s %d: %v", r.Unit, r.Number, r.Problem))
			return writer.Write(r)
		},
	})
	if err != nil {
		parts = append(parts, "refused: "+err.Error())
	}
	if err := writer.Flush(); err != nil {
		t.Fatal(err)
	}
	return strings.Join(parts, "\n"), written.Bytes()
}

// expect takes one pattern a row, in which "…" stands for any text.
func (f file) expect(t *testing.T, patterns ...string) {
	t.Helper()
	outcome, _ := f.read(t)
	got := strings.Split(outcome, "\n")
	matches := len(got) == len(patterns)
	for i := 0; matches && i < len(got); i++ {
		start, mention, loose := strings.Cut(patterns[i], "…")
		matches = got[i] == patterns[i] || loose && strings.HasPrefix(got[i], start) && strings.Contains(got[i], mention)
	}
	if !matches {
		t.Errorf("%.300q gave\n%s\nwant\n%s", f.text, outcome, strings.Join(patterns, "\n"))
	}
}

func encoded(text string, err error) string {
	if err != nil {
		panic(err)
	}
	return text
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		first, second = "bob,ann,1700000000,安 娜\n", "bob,cy,1700000001,\n"
		rows          = first + second
		plain         = header + rows
	)
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	utf16 := func(bom unicode.BOMPolicy) string {
		return encoded(unicode.UTF16(unicode.LittleEndian, bom).NewEncoder().String(swap(",", "\t")))
	}
	for name, f := range map[string]file{
		"plain":               {text: plain},
		"BOM and CRLF":        {text: "\uFEFF" + swap("\n", "\r\n")},
		"CR":                  {text: swap("\n", "\r")},
		"no last newline":     {text: strings.TrimSuffix(plain, "\n")},
		"semicolons":          {text: "sep=;\n" + swap(",", ";")},
		"tabs":                {text: swap(",", "\t")},
		"padded":              {text: swap(",", " , ")},
		"psql":                {text: strings.ReplaceAll(header+"---+---+---+---\n"+rows, ",", " | ")},
		"quoted":              {text: strings.TrimSuffix(`"`+swap(",", `","`, "\n", "\"\n\""), `"`)},
		"header case":         {text: "Space ID,VisitorId,VISITED-AT,Visitor name\n" + rows},
		"titles and blanks":   {text: "\nVisits of 2023,,,\nBy the web team\n\n" + header + first + "\n,,,\n" + second + "\n"},
		"joined files":        {text: header + first + "\uFEFF" + header + second},
		"sorted with header":  {text: rows + header},
		"NULL":                {text: swap("1,\n", "1,NULL\n")},
		`\N`:                  {text: swap("1,\n", "1,\\N\n")},
		"short last cell":     {text: swap("1,\n", "1\n")},
		"milliseconds":        {text: swap("0,", "0000,")},
		"lines in a note":     {text: "note," + header + "\"one\n\n\"\"two\"\", 3\nfour\"," + first + "," + second},
		"GBK":                 {text: encoded(simplifiedchinese.GBK.NewEncoder().String(plain)), encoding: "gbk"},
		"UTF-16":              {text: utf16(unicode.UseBOM)},
		"UTF-16 without BOM":  {text: utf16(unicode.IgnoreBOM), encoding: "utf-16le"},
		"BOM over --encoding": {text: "\uFEFF" + plain, encoding: "gbk"},
		"other headers":       {text: "to,from,when,nick\n" + rows, Format: columns("space_id=to,visitor_id=from,visited_at=when,visitor_name=nick")},
		"positions":           {text: "Old visits\n" + rows, Format: columns("space_id=1,visitor_id=2,visited_at=3,visitor_name=4")},
		"positions, header":   {text: "a,b,c,visitor_name\n" + rows, Format: columns("space_id=1,visitor_id=2,visited_at=3")},
		"spaces": {
			text:   "src dst  time nick\nann\tbob 1700000000 \"安 娜\"\n  cy bob 1700000001\n",
			Format: columns("space_id=dst,visitor_id=src,visited_at=time,visitor_name=nick"),
		},
		"JSON Lines": {text: `{"spaceId":"bob","visitor_id":"ann","visited_at":1700000000,"visitor_name":"\u5b89 娜","x":{"y":[1]}}` + "\n\n" +
			`{"visited_at":"2023-11-14T22:13:21Z","space_id":"bob","visitor_id":"cy","visitor_name":null}`},
	} {
		t.Run(name, func(t *testing.T) { f.expect(t, "bob ann 1700000000000 安 娜", "bob cy 1700000001000") })
	}
}

func TestPresets(t *testing.T) {
	for from, c := range map[string]struct{ header, rows, named string }{
		"discuz":    {"uid\tvuid\tvusername\tdateline\n", "7\t8\tAnn\t1700000000\n7\t9\t\t1700000001\n7\t7\t\t1700000002\n", " Ann"},
		"woltlab":   {"visitorID,ownerID,userID,time\n", "1,7,8,1700000000\n2,7,\\N,1700000001\n", ""},
		"discourse": {"id,user_profile_id,viewed_at,ip_address,user_id\n", "1,7,2023-11-14 22:13:20,,8\n2,7,2023-11-14 22:13:21.000,192.0.2.1,\n", ""},
	} {
		format := importer.Format{From: from}
		for _, text := range []string{c.header + c.rows, c.rows} {
			file{Format: format, text: text}.expect(t, "7 8 1700000000000"+c.named, "7 (anonymous) 1700000001000")
		}
		file{Format: format, text: "w,x,y,z\n1,2,1700000000,1700000000\n"}.expect(t, "refused: …no header")
	}
}

func TestTimes(t *testing.T) {
	const instant = "1706713445000" // 2024-01-31 15:04:05 UTC
	for _, c := range []struct{ text, zone, order, want string }{
		{"1706713445.25", "", "", "1706713445250"},
		{"2024-01-31T15:04:05.25z", "", "", "1706713445250"},
		{"2024-01-31 15:04:05 UTC", "Asia/Shanghai", "", instant},
		{"2024-01-31 23:04:05+08", "", "", instant},
		{"2024-01-31 11:34:05 -0330", "", "", instant},
		{"2024-01-31 23:04:05", "Asia/Shanghai", "", instant},
		{"2024/1/31 20:49:05", "+05:45", "", instant},
		{"31.01.2024 16:04:05", "Europe/Berlin", "", instant},
		{"1/31/2024 3:04:05 PM", "UTC", "mdy", instant},
		{"31/01/2024 15:04:05", "UTC", "dmy", instant},
		{"2024-07-01", "Europe/Berlin", "", "1719784800000"},
		{"2024-01-31 12:00 am", "UTC", "", "1706659200000"},
		{"2024-01-31 15:04:05", "", "", "…--timezone"},
		{"01/02/2024 15:04", "UTC", "", "…--date-order"},
		{"31/02/2024", "UTC", "dmy", "…not a day"},
		{"31-Jan-2024 15:04:05", "UTC", "", instant},
		{`"Wed, 31 Jan 2024 15:04:05 GMT"`, "", "", instant},
		{`"January 31, 2024 3:04:05 PM"`, "UTC", "", instant},
		{"20240131150405", "UTC", "", instant},
		{"20240131T230405+0800", "", "", instant},
		{"20240131", "UTC", "", "1706659200000"},
		{"1706713445250000", "", "", "1706713445250"},
		{"1706713445250000000", "", "", "1706713445250"},
		{"1/2/24", "UTC", "mdy", "…four digits"},
		{"0000-00-00 00:00:00", "UTC", "", "…not a day"},
		{"1970-01-01 08:00:00", "UTC", "", "…1970"},
		{"2024-01-31 25:00:00", "UTC", "", "…must be"},
		{"2024-01-31 15:04:05 CST", "UTC", "", "…offset"},
		{"0", "", "", "…too small"},
		{"20240131", "", "", "…--timezone"},
		{"45322.6", "", "", "…spreadsheet serial"},
		{"1.70671E+12", "", "", "…rounded"},
		{"2030-01-01T00:00:00Z", "", "", "…future"},
		{"NULL", "", "", "…required"},
	} {
		want := "bob ann " + c.want
		if strings.HasPrefix(c.want, "…") {
			want = "line 2: " + c.want
		}
		file{Timezone: c.zone, DateOrder: c.order, text: header + "bob,ann," + c.text}.expect(t, want)
	}
}

func TestABadRowSpoilsNoOther(t *testing.T) {
	const good = "bob,ann,1700000000"
	for row, mention := range map[string]string{
		"1.23E+17,ann,1700000000":                  "spreadsheet",
		"bob,123.0,1700000000":                     "float",
		",ann,1700000000":                          "space_id is required",
		"bob,ann":                                  "has 2 values",
		good + ",Smith, Al":                        "has 5 values",
		good + `,"Al`:                              "never closed",
		good + `,"Al"x`:                            "doubled",
		good + ",a\x00b":                           "U+0000",
		good + "," + strings.Repeat("n", 257):      "the limit is 256",
		"bob," + strings.Repeat("n", 129) + ",1e9": "the limit is 128",
		good + ",\xb0\xb2":                         "--encoding",
	} {
		file{text: header + row + "\n" + good + ",é\n" + good + `,Al"`}.
			expect(t, "line 2: …"+mention, "bob ann 1700000000000 é", `bob ann 1700000000000 Al"`)
	}
	for row, mention := range map[string]string{
		`{"space_id":"bob","visitor_id":"a"`:  "JSON object",
		`{"space_id":"bob"} {}`:               "JSON object",
		`# comment`:                           "JSON object",
		`{"space_id":"bob","visited_at":1e9}`: "visitor_id is missing",
		`{"space_id":1.5e20}`:                 "whole number",
		`{"space_id":["bob"]}`:                "string or a number",
		`{"space_id":1,"visitor_id":2,"visited_at":1e9,"visit_count":0}`:   "visit_count",
		`{"space_id":1,"visitor_id":2,"visited_at":1e9,"anonymous":"yep"}`: "true or false",
	} {
		file{text: row + "\n" + `{"space_id":"1.0","visitor_id":12345678901234567890,"visited_at":1700000000,"visit_count":"1,200"}`}.
			expect(t, "line 1: …"+mention, "1.0 12345678901234567890 1700000000000 x1200")
	}
	file{text: "1,2,never\n1,2,1700000000", Format: columns("space_id=1,visitor_id=2,visited_at=3")}.expect(t, "line 1: …visited_at", "1 2 1700000000000")
	file{text: strings.ReplaceAll(header+good+",\"Al\n"+good+",Bo\"", ",", "\t")}.expect(t, `bob ann 1700000000000 "Al`, `bob ann 1700000000000 Bo"`)
}

func TestRefusalsNameTheRemedy(t *testing.T) {
	for mention, f := range map[string]file{
		"is empty":            {text: "\n \n"},
		"column visited_at;":  {text: "space_id,visitor_id,when\n"},
		"two columns":         {text: "space_id,visitor_id,visited_at,Visitor ID\n"},
		"not plain text":      {text: "PK\x03\x04\x00\x00"},
		"an SQL dump":         {text: "INSERT INTO visits VALUES (1, 2);"},
		"line 2 is longer":    {text: header + strings.Repeat("x", 2<<20)},
		"--encoding":          {text: header, encoding: "klingon"},
		"--timezone":          {text: header, Format: importer.Format{Timezone: "Mars"}},
		"--from":              {text: header, Format: importer.Format{From: "myspace"}},
		"FIELD=HEADER":        {text: header, Format: columns("owner=space_id")},
		"the same column":     {text: header, Format: columns("space_id=visitor_id")},
		"has no positions":    {text: "{}", Format: columns("space_id=1")},
		"may mark anonymous":  {text: "space_id,visitor_id,visited_at,is_anonymous\n"},
		"has a time where --": {text: "a,b,c\n", Format: columns("space_id=1,visitor_id=2,visited_at=3")},
	} {
		f.expect(t, "refused: …"+mention)
	}
	file{text: "\uFEFF" + header + "bob,ann,1700000000,\xb0\xb2"}.expect(t, "line 2: …--encoding", "refused: …--encoding")
	file{text: header + "bob,ann,1700000000,\x81 ", encoding: "gbk"}.expect(t, "line 2: …--encoding", "refused: …--encoding")
}

func TestRejectsAreSafeToOpenAndCanBeImportedOnceMended(t *testing.T) {
	discuz := importer.Format{From: "discuz"}
	_, rejects := file{Format: discuz, text: "uid,vuid,vusername,dateline\n" +
		"007,123456789012345678,=1+1;@x,soon\n" + "7,-8,'Al,soon\n" + "7,hidden,,soon\n" + "7,hidden,,1700000000,surplus\n" + "7,\"hidden,,1700000000\n",
	}.read(t)
	for _, want := range []string{"\n'007,'123456789012345678,soon,'=1+1;'@x,", "\n7,'-8,soon,''Al,", "\n7,,soon,,", "\n,,,,,,,5,", "\n,,,,,,,6,"} {
		if !bytes.Contains(rejects, []byte(want)) || bytes.Contains(rejects, []byte("hidden")) {
			t.Errorf("the rejects lack %q, or show an anonymous visitor:\n%s", want, rejects)
		}
	}
	file{Format: discuz, text: strings.ReplaceAll(string(rejects), "soon", "1700000000")}.expect(t,
		"007 123456789012345678 1700000000000 =1+1;@x", "7 -8 1700000000000 'Al", "7 (anonymous) 1700000000000", "line 5: …space_id", "line 6: …space_id")
}
