package importer

import (
	"context"
	"errors"
	"strings"
	"unicode/utf8"
)

// lineFormat is a format in which each row starts a line.
type lineFormat interface {
	// read fills in the record that starts at line, and reports whether it is a row at all.
	read(line string, r *record) (isRow bool, err error)
}

// each tells the file's format from its content.
func (l *Lines) each(_ context.Context, columns *layout, take func(*position, *record, error) error) error {
	if l.head == "" {
		return errors.New("the file is empty")
	}
	if !startsJSON(l.head) {
		t, err := openTable(l, columns)
		if err != nil {
			return err
		}
		return l.eachLine(t, take)
	}
	o, err := newObjects(columns)
	if err != nil {
		return err
	}
	if o.isDocument(l) {
		return (&document{objects: o, file: l, take: take}).read()
	}
	return l.eachLine(o, take)
}

func (l *Lines) eachLine(format lineFormat, take func(*position, *record, error) error) error {
	var (
		at  = position{unit: "line"}
		rec record
		// Lines with more than ASCII, by whether they could be decoded.
		decoded, undecoded int64
	)
	for number, line := range l.All() {
		at.number, rec = number, record{}
		isRow, problem := format.read(line, &rec)
		if !isRow {
			continue
		}
		if strings.ContainsFunc(line, func(c rune) bool { return c >= utf8.RuneSelf }) {
			if l.decodes(line) {
				decoded++
			} else {
				undecoded, problem = undecoded+1, errors.New("the line is "+l.undecodable())
			}
		}
		if err := take(&at, &rec, problem); err != nil {
			return err
		}
	}
	// Text in the wrong encoding is now and then valid by chance, and those rows would go in garbled.
	if undecoded > decoded {
		return errors.New("the file is " + l.undecodable())
	}
	return l.Err()
}
