package importer

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// maxKeys bounds the memory of a file in which every row has keys of its own.
const maxKeys = 2000

var (
	errNotObject = errors.New("the line is not one whole JSON object with each key once")

	// jsonStart looks past comments, which JSON Lines reports as bad rows.
	jsonStart = regexp.MustCompile("^(?:[#/`].*\\s+)*(\\{|\\[\\s*[][{])[^\x00]")
	// mongoTypes are the keys with which MongoDB's Extended JSON wraps a plain value.
	mongoTypes = []string{"$oid", "$date", "$numberLong", "$numberInt", "$numberDouble", "$numberDecimal", "$uuid"}
)

func startsJSON(head string) bool { return jsonStart.MatchString(head + "\n") }

// objects turns JSON objects into records. By itself it reads JSON Lines.
// It never passes on the decoder's own messages, which quote the file.
type objects struct {
	*layout
	keys    map[string]*objectKey // as the file spells them
	line    bytes.Buffer
	decoder jsontext.Decoder
}

// objectKey is what has been worked out about one key.
type objectKey struct {
	name   string
	fields []field
	unused *unusedColumn // set once a row has had a key with no fields
}

// takes reports whether a value is for the key's fields. Otherwise it may be a wrapper that is named like one, as in "_source".
func (k *objectKey) takes(value jsontext.Kind) bool {
	return k != nil && len(k.fields) > 0 && value != '[' && (value != '{' || k.fields[0] != sourceField)
}

// object is one JSON object, which may turn out to be a row or only to hold some.
type object struct {
	record
	problem error
	others  []otherValue
}

// otherValue is the value of a key that no field comes from.
type otherValue struct {
	key  *objectKey
	text string
}

func newObjects(l *layout) (*objects, error) {
	if slices.ContainsFunc(l.wanted[:], func(c column) bool { return c.position > 0 }) {
		return nil, errors.New("--columns: JSON has no positions; give the keys")
	}
	return &objects{layout: l, keys: map[string]*objectKey{}}, nil
}

// key returns nil for an unwanted key that there is no room to remember.
func (o *objects) key(name string) *objectKey {
	if key, known := o.keys[name]; known {
		return key
	}
	key := &objectKey{name: name}
	for f := range fieldCount {
		if o.wanted[f].matches(name) {
			key.fields = append(key.fields, f)
		}
	}
	if len(o.keys) < maxKeys && len(name) <= 256 {
		o.keys[name] = key
	} else if len(key.fields) == 0 {
		return nil
	}
	return key
}

func (o *objects) startLine(line string) bool {
	o.line.Reset()
	o.line.WriteString(line)
	o.decoder.Reset(&o.line)
	return o.decoder.PeekKind() == '{'
}

func (o *objects) read(line string, r *record) (isRow bool, err error) {
	var row object
	if !o.startLine(line) || o.readObject(&row, o.skipNested) != nil {
		return true, errNotObject
	}
	if _, err := o.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return true, errNotObject
	}
	o.accept(&row)
	*r = row.record
	return true, row.problem
}

func (o *objects) skipNested(string) error { return o.decoder.SkipValue() }

// accept notes the unused keys of an object that is a row.
func (o *objects) accept(row *object) {
	for _, other := range row.others {
		if other.key.unused == nil {
			other.key.unused = o.unused.add(other.key.name)
		}
		if other.key.unused.watching() {
			other.key.unused.note(other.text)
		}
	}
}

// countRequired says how many of the required keys an object has, and how many there are.
func (o *objects) countRequired(row *object) (has, all int) {
	for f := range o.wanted {
		if o.wanted[f].required {
			all++
			if row.present[f] {
				has++
			}
		}
	}
	return has, all
}

// readObject reads the object that comes next. It leaves each unwanted array or object in it to nested.
// An error is one of syntax, or from nested.
func (o *objects) readObject(row *object, nested func(key string) error) error {
	d := &o.decoder
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for {
		token, err := d.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		name := token.String()
		key, kind := o.key(name), d.PeekKind()
		var text string
		switch {
		case key.takes(kind):
			if err := o.readField(key, row); err != nil {
				return err
			}
			continue
		case kind == '{' || kind == '[':
			if key != nil && len(key.fields) > 0 {
				row.problem = o.wrongType(key.fields[0])
			}
			err = nested(name)
		default:
			text, _, err = o.readScalar()
		}
		if err != nil {
			return err
		}
		if key != nil && len(key.fields) == 0 {
			row.others = append(row.others, otherValue{key, text})
		}
	}
}

func (o *objects) wrongType(f field) error {
	if f == dataField {
		return errors.New("data must be a JSON object")
	}
	return fmt.Errorf("%s must be a string or a number", o.names[f])
}

// readValue is readScalar, but gives a profile's data as the text of its object.
func (o *objects) readValue(f field) (text string, kind jsontext.Kind, err error) {
	if f != dataField || o.decoder.PeekKind() != '{' {
		return o.readScalar()
	}
	value, err := o.decoder.ReadValue()
	return string(value), '"', err
}

func (o *objects) readField(key *objectKey, row *object) error {
	text, kind, err := o.readValue(key.fields[0])
	for _, f := range key.fields {
		switch {
		case row.present[f]:
			row.problem = fmt.Errorf("the JSON object has %s twice", o.names[f])
		case kind == '{', kind == '[', (kind == 't' || kind == 'f') && f != anonymousField:
			row.problem = o.wrongType(f)
		case kind == '0' && f < timeField && strings.ContainsAny(text, ".eE"):
			row.problem = fmt.Errorf("%s must be a string or a whole number; as a float it may have lost digits", o.names[f])
		}
		row.text[f], row.exact[f], row.present[f] = text, kind == '"', true
	}
	return err
}

// readScalar reads any value. It gives text only for a scalar other than null, which may be in Extended JSON.
func (o *objects) readScalar() (text string, kind jsontext.Kind, err error) {
	d := &o.decoder
	if d.PeekKind() == '[' {
		return "", '[', d.SkipValue()
	}
	token, err := d.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return "", 'n', err
	}
	if token.Kind() != '{' {
		return token.String(), token.Kind(), nil
	}
	kind = '{'
	for first := true; ; first = false {
		if token, err = d.ReadToken(); err != nil || token.Kind() == '}' {
			return text, kind, err
		}
		if first && slices.Contains(mongoTypes, token.String()) {
			text, kind, err = o.readScalar()
		} else {
			text, kind, err = "", '{', d.SkipValue()
		}
		if err != nil {
			return "", kind, err
		}
	}
}
