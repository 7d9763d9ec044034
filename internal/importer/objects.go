package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// knownKeys bounds the memory of a file in which every row has keys of its own.
const knownKeys = 200

var errNotObject = errors.New("the line is not one whole JSON object with each key once")

// objects reads JSON Lines.
type objects struct {
	columns *columns
	fields  map[string][]field // by key, as the file spells it
	line    bytes.Buffer
	decoder jsontext.Decoder
}

// startsObjects looks past comments, which are then reported as bad rows.
func startsObjects(lines *Lines) bool {
	for n := range headerLines {
		line, _ := lines.peek(n)
		if line = strings.TrimSpace(line); line != "" && !strings.ContainsAny(line[:1], "#/`") {
			return line[0] == '{' && !strings.Contains(line, "\x00")
		}
	}
	return false
}

func openObjects(wanted *columns) (*objects, error) {
	if slices.ContainsFunc(wanted[:], func(c column) bool { return c.position > 0 }) {
		return nil, errors.New("--columns: JSON Lines has no positions; give the keys")
	}
	return &objects{columns: wanted, fields: map[string][]field{}}, nil
}

func (o *objects) ignored() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.fields)), func(key string) bool { return len(o.fields[key]) > 0 })
}

func (o *objects) fieldsOf(key string) []field {
	fields, known := o.fields[key]
	if known {
		return fields
	}
	for f := range fieldCount {
		if o.columns[f].matches(key) {
			fields = append(fields, f)
		}
	}
	if len(o.fields) < knownKeys && len(key) <= 64 {
		o.fields[key] = fields
	}
	return fields
}

// read gives none of the decoder's own messages, which quote the line.
func (o *objects) read(line string, r *record) (isRow bool, err error) {
	o.line.Reset()
	o.line.WriteString(line)
	d := &o.decoder
	d.Reset(&o.line)
	if token, err := d.ReadToken(); err != nil || token.Kind() != '{' {
		return true, errNotObject
	}
	for {
		key, err := d.ReadToken()
		if err != nil {
			return true, errNotObject
		}
		if key.Kind() == '}' {
			break
		}
		if err := o.readValue(o.fieldsOf(key.String()), r); err != nil {
			return true, err
		}
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return true, errNotObject
	}
	return true, nil
}

func (o *objects) readValue(fields []field, r *record) error {
	if len(fields) == 0 {
		if o.decoder.SkipValue() != nil {
			return errNotObject
		}
		return nil
	}
	value, err := o.decoder.ReadToken()
	if err != nil {
		return errNotObject
	}
	for _, f := range fields {
		switch kind := value.Kind(); {
		case r.present[f]:
			return errNotObject
		case kind == '{', kind == '[', (kind == 't' || kind == 'f') && f != anonymousField:
			return fmt.Errorf("%s must be a string or a number", fieldNames[f])
		case kind == '0' && f < timeField && strings.ContainsAny(value.String(), ".eE"):
			return fmt.Errorf("%s must be a string or a whole number; as a float it may have lost digits", fieldNames[f])
		case kind != 'n':
			r.text[f], r.exact[f] = value.String(), kind == '"'
		}
		r.present[f] = true
	}
	return nil
}
