package api

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"slices"
	"strings"

	"footprints/internal/visit"
)

// The limits leave room for the longest values with every byte escaped.
const (
	maxBody      = 16 << 10
	maxBatchBody = 4 << 20
)

// jsonBody is the same JSON twice: as bytes for the decoder, and as a string that all its unescaped values share.
type jsonBody struct {
	bytes []byte
	text  string
}

func (j jsonBody) isEmpty() bool { return strings.TrimSpace(j.text) == "" }

// bodyReader walks a JSON body. Broken JSON ends the walk; a bad value only spoils the object that holds it.
type bodyReader struct {
	jsonBody
	decoder jsontext.Decoder
	input   bytes.Buffer
	broken  error
}

// Bad text and repeated names are found here, for each object, rather than by the decoder for the whole body.
var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

func (b *bodyReader) reset(body jsonBody) {
	b.jsonBody, b.input, b.broken = body, *bytes.NewBuffer(body.bytes), nil
	b.decoder.Reset(&b.input, lenient...)
}

// readObject reads the whole body of a request as one object. See bodyReader.object.
func (r *request) readObject(fields []string, read func(field string) error) error {
	r.reader.reset(r.body)
	return r.reader.finish(r.reader.object("the body", fields, read))
}

// finish returns what is wrong with the body as a whole, or else invalid.
func (b *bodyReader) finish(invalid error) error {
	if b.broken == nil && strings.Trim(b.text[b.decoder.InputOffset():], " \t\r\n") != "" {
		return visit.Invalidf("the body is not valid JSON: more follows the first value")
	}
	if b.broken == nil {
		return invalid
	}
	if refusal, ok := errors.AsType[*visit.Error](b.broken); ok {
		return refusal
	}
	if b.isEmpty() {
		return visit.Invalidf("the body is empty; it must be a JSON object")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](b.broken); ok {
		return visit.Invalidf("the body is not valid UTF-8 JSON: %v, at byte %d, in %.80q", syntax.Err, syntax.ByteOffset, "body"+syntax.JSONPointer)
	}
	return visit.Invalidf("the body is not valid JSON: %v", b.broken)
}

// value consumes the next value, and returns it as it was written.
func (b *bodyReader) value() string {
	if b.broken != nil {
		return "null"
	}
	raw, err := b.decoder.ReadValue()
	if b.broken = err; err != nil {
		return "null"
	}
	end := int(b.decoder.InputOffset())
	return b.text[end-len(raw) : end]
}

// nested consumes the next value, and returns it to be read later.
func (b *bodyReader) nested() jsonBody {
	text := b.value()
	if b.broken != nil {
		return jsonBody{}
	}
	end := int(b.decoder.InputOffset())
	return jsonBody{b.bytes[end-len(text) : end : end], text}
}

// skipNull consumes the next value if it is null.
func (b *bodyReader) skipNull() bool { return b.decoder.PeekKind() == 'n' && b.value() == "null" }

// enter consumes the start of an object or array, or else the whole of whatever is there instead.
func (b *bodyReader) enter(kind jsontext.Kind) bool {
	if b.decoder.PeekKind() != kind {
		b.value()
		return false
	}
	_, b.broken = b.decoder.ReadToken()
	return true
}

// more reports whether a member follows, and otherwise consumes the end.
func (b *bodyReader) more(end jsontext.Kind) bool {
	if b.broken != nil || b.decoder.PeekKind() != end {
		return b.broken == nil
	}
	_, b.broken = b.decoder.ReadToken()
	return false
}

// array calls read to consume each item, and reports whether the value was an array. Too many items end the walk.
func (b *bodyReader) array(field string, read func()) bool {
	if !b.enter('[') {
		return false
	}
	for count := 0; b.more(']'); count++ {
		if count == maxBatchItems {
			b.broken = visit.Invalidf("%s has more than %d items; send them in several batches", field, maxBatchItems)
			break
		}
		read()
	}
	return true
}

// object is objectWithNulls for the usual case, in which a field that is null counts as absent.
func (b *bodyReader) object(what string, fields []string, read func(field string) error) error {
	return b.objectWithNulls(what, fields, func(field string) error {
		if b.skipNull() {
			return nil
		}
		return read(field)
	})
}

// objectWithNulls consumes an object that may have the given fields. It calls read to consume
// the value of each, and returns the first thing that is wrong.
func (b *bodyReader) objectWithNulls(what string, fields []string, read func(field string) error) (invalid error) {
	if !b.enter('{') {
		return visit.Invalidf("%s must be a JSON object", what)
	}
	for seen := 0; b.more('}'); {
		name, _ := b.string("a field name")
		switch i := slices.Index(fields, name); {
		case invalid != nil:
			b.value()
		case i < 0:
			invalid = visit.Invalidf("unknown field %.40q; the fields are %s", name, strings.Join(fields, ", "))
			b.value()
		case seen&(1<<i) != 0:
			invalid = visit.Invalidf("%s is given more than once", name)
			b.value()
		default:
			seen |= 1 << i
			invalid = read(fields[i])
		}
	}
	return invalid
}

func (b *bodyReader) string(field string) (string, error) { return unquote(field, b.value()) }

func unquote(field, raw string) (string, error) {
	if raw[0] != '"' {
		return "", visit.Invalidf("%s must be a string", field)
	}
	if strings.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], nil
	}
	text, err := jsontext.AppendUnquote(nil, raw)
	if err != nil {
		return "", visit.Invalidf("%s is not valid UTF-8", field)
	}
	return string(text), nil
}

// id takes an integer as its digits, so that none is rounded. It leaves the caller to check the id.
func (b *bodyReader) id(field string) (string, error) {
	raw := b.value()
	switch {
	case raw[0] == '"':
		return unquote(field, raw)
	case isInteger(raw):
		return raw, nil
	}
	return "", visit.Invalidf("%s must be a string or a whole number in plain digits", field)
}

func (b *bodyReader) boolean(field string) (bool, error) {
	raw := b.value()
	if raw != "true" && raw != "false" {
		return false, visit.Invalidf("%s must be true or false", field)
	}
	return raw == "true", nil
}

func (b *bodyReader) time(field string) (visit.Time, error) {
	raw := b.value()
	if text, err := unquote(field, raw); err == nil {
		raw = text
	}
	return visit.ParseTime(field, raw)
}

// compactObject returns an object without its spacing and needless escapes, so that its size does not depend on who wrote it.
func (b *bodyReader) compactObject(field string) (string, error) {
	value := jsontext.Value(b.value())
	if value.Kind() != '{' {
		return "", visit.Invalidf("%s must be a JSON object", field)
	}
	if value.Format() != nil {
		return "", visit.Invalidf("%s must be valid UTF-8, and must not repeat a name", field)
	}
	return string(value), nil
}

// isInteger reports whether a JSON value is a number with no fraction or exponent.
func isInteger(value string) bool { return strings.Trim(value, "-0123456789") == "" }
