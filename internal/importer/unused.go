package importer

import (
	"fmt"
	"slices"
	"strings"
)

// unusedColumns watches the columns that no field comes from. One of them may say that a visit was
// made in secret, and passing over it would expose the visitor.
type unusedColumns struct {
	all []*unusedColumn
	// onPurpose names the columns that the flags account for.
	onPurpose []string
	// anonymousChosen is set when --columns says which column marks anonymous visits, or that none does.
	anonymousChosen bool
}

type unusedColumn struct {
	name               string
	hasYesNo, hasOther bool
}

func (u *unusedColumns) add(name string) *unusedColumn {
	c := &unusedColumn{name: name}
	u.all = append(u.all, c)
	return c
}

// inHeader returns a watcher for each cell of a row. It is nil where the cell is used, or has no header.
func (u *unusedColumns) inHeader(header []string, used *places) []*unusedColumn {
	watchers := make([]*unusedColumn, len(header))
	for i, name := range header {
		if name != "" && !slices.Contains(used[:], i) {
			watchers[i] = u.add(name)
		}
	}
	return watchers
}

// watching is false once a value has shown that the column is no flag.
func (c *unusedColumn) watching() bool { return c != nil && !c.hasOther }

// note takes a value from a column that is being watched. An empty one says nothing.
func (c *unusedColumn) note(value string) {
	if value = strings.TrimSpace(value); value == "" {
		return
	}
	_, isYesNo := parseYesNo(value)
	c.hasYesNo, c.hasOther = c.hasYesNo || isYesNo, !isYesNo
}

func (u *unusedColumns) names() (names []string) {
	for _, c := range u.all {
		names = append(names, c.name)
	}
	return names
}

// check refuses the first column that looks as if it matters.
func (u *unusedColumns) check(kind Kind) error {
	for _, c := range u.all {
		name := plain(c.name)
		namedAnonymous := strings.Contains(name, "anonym") || strings.TrimPrefix(name, "is") == "anon"
		isFlag := c.hasYesNo && !c.hasOther
		ignore := fmt.Sprintf("leave it out with --ignore-columns %.64q", c.name)
		switch {
		case slices.ContainsFunc(u.onPurpose, (&column{name: c.name}).matches), namedAnonymous && u.anonymousChosen:
			continue
		case kind == Visits && (namedAnonymous || isFlag):
			return fmt.Errorf("the column %.64q may mark anonymous visits: use it with --columns anonymous=%.64[1]q, or %s", c.name, ignore)
		case isFlag:
			return fmt.Errorf("the column %.64q has only yes/no values, and may say which rows count or who is hidden: apply it to the rows first, or %s", c.name, ignore)
		case kind == Blocks && name == plain("visited_at"):
			return fmt.Errorf("the column %.64q suggests visits, not blocks: drop --kind, or %s", c.name, ignore)
		}
	}
	return nil
}

var yesNo = map[string]bool{
	"1": true, "1.0": true, "true": true, "t": true, "yes": true, "y": true, "on": true, "\x01": true,
	"0": false, "0.0": false, "false": false, "f": false, "no": false, "n": false, "off": false, "\x00": false, `\0`: false,
	// Spreadsheets save their booleans in the user's language.
	"wahr": true, "vrai": true, "verdadero": true, "vero": true, "verdadeiro": true, "ja": true, "oui": true, "sí": true, "是": true,
	"falsch": false, "faux": false, "falso": false, "nein": false, "non": false, "否": false,
}

// parseYesNo also takes the bytes 0 and 1, which is how MySQL gives a BIT(1).
func parseYesNo(value string) (yes, ok bool) {
	yes, ok = yesNo[strings.ToLower(value)]
	return yes, ok
}
