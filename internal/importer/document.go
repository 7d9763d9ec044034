package importer

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// document streams JSON that is not one row a line: an array, rows spread over lines, or rows inside
// the wrapper of an export tool. A row is an object with the required keys, at any depth.
type document struct {
	*objects
	file *Lines
	take func(*position, *record, error) error

	at position
	// list is the key of the array that has the rows. Another array with rows may be another table.
	list string
}

var innerObject = regexp.MustCompile(`[:[]\s*\{`)

// isDocument judges a JSON file by its first line.
func (o *objects) isDocument(file *Lines) bool {
	first := file.First()
	if first[0] != '{' {
		return strings.Contains(jsonStart.FindStringSubmatch(file.head + "\n")[1], "[")
	}
	if strings.ContainsAny(first[len(first)-1:], "{[,:") {
		return true
	}
	var row object
	o.startLine(first)
	_ = o.readObject(&row, o.skipNested) // the line may be cut short
	has, all := o.countRequired(&row)
	return has < all && innerObject.MatchString(first)
}

func (d *document) read() error {
	// Looking for repeated keys would take memory for each row of a table that is written as one object.
	d.decoder.Reset(d.file.text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(false))
	d.at.unit = "row"
	_, err := d.readItems("")
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return d.explain(syntax)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if d.at.number == 0 && strings.Join(strings.Fields(d.file.head), "") != "[]" {
		return fmt.Errorf("found no JSON object with the keys %s; name the file's own keys with --columns, as in space_id=owner",
			strings.Join(d.wanted.required(), ", "))
	}
	return nil
}

func (d *document) explain(syntax *jsontext.SyntacticError) error {
	switch {
	case errors.Is(syntax, io.ErrUnexpectedEOF):
		return fmt.Errorf("the JSON is cut short after row %d", d.at.number)
	case strings.Contains(syntax.Err.Error(), "UTF-8"):
		return errors.New("the file is " + d.file.undecodable())
	}
	return fmt.Errorf("the file is not valid JSON at byte %d, after row %d; look there for a stray comma, quote or comment", syntax.ByteOffset+1, d.at.number)
}

// readItems reads to the end of an array, or of the file. Once an array has shown that it holds rows,
// its other items are bad rows, so that none is dropped unnoticed.
func (d *document) readItems(list string) (hasRows bool, err error) {
	strays := 0
	for d.decoder.PeekKind() != ']' {
		before := d.at.number
		isRow, err := d.readValue(list, true)
		if err != nil {
			return hasRows, err
		}
		if hasRows = hasRows || isRow; d.at.number == before {
			strays++
		}
		for ; hasRows && strays > 0; strays-- {
			if err := d.emit(&object{problem: errors.New("an item among the rows has none of their keys")}, list); err != nil {
				return hasRows, err
			}
		}
	}
	_, err = d.decoder.ReadToken()
	return hasRows, err
}

// readValue looks for rows in the next value, and reports whether that is itself one.
// An item of an array passes for a row, good or bad, with any of the required keys. Other objects need them all.
func (d *document) readValue(list string, isItem bool) (isRow bool, err error) {
	switch d.decoder.PeekKind() {
	case '[':
		if _, err = d.decoder.ReadToken(); err == nil {
			_, err = d.readItems(list)
		}
		return false, err
	case '{':
		return d.readCandidate(list, isItem)
	}
	return false, d.decoder.SkipValue()
}

func (d *document) readCandidate(list string, isItem bool) (isRow bool, err error) {
	var row object
	before := d.at.number
	err = d.readObject(&row, func(key string) error {
		if has, all := d.countRequired(&row); has == all {
			return d.decoder.SkipValue()
		}
		if d.decoder.PeekKind() != '[' {
			key = list
		}
		_, err := d.readValue(key, false)
		return err
	})
	has, all := d.countRequired(&row)
	switch holdsRows := d.at.number > before; {
	case err != nil:
		return false, err
	case holdsRows && has == all:
		return false, fmt.Errorf("row %d is inside an object that has the same keys; put one row on each line, so that only the outer keys count", d.at.number)
	case holdsRows, has == 0, has < all && !isItem:
		return false, nil
	}
	d.accept(&row)
	return true, d.emit(&row, list)
}

func (d *document) emit(row *object, list string) error {
	if d.at.number > 0 && list != d.list {
		return fmt.Errorf("both %.64q and %.64q hold rows; keep only the list that is meant", d.list, list)
	}
	if slices.ContainsFunc(row.text[:], func(text string) bool { return !d.file.decodes(text) }) {
		return errors.New("the file is " + d.file.undecodable())
	}
	d.at.number, d.list = d.at.number+1, list
	return d.take(&d.at, &row.record, row.problem)
}
