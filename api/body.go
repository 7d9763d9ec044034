package api

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"footprints/internal/visit"
)

// The limits leave room for the longest values with every byte escaped.
const (
	maxBody      = 16 << 10
	maxBatchBody = 4 << 20
)

// readBody reads up to limit bytes, and points x.reader at them.
func (x *exchange) readBody(limit int) error {
	for charged := 0; x.r.ContentLength <= int64(limit) && x.body.Len() <= limit; {
		x.body.Grow(bytes.MinRead)
		room := x.body.AvailableBuffer()
		n, err := x.r.Body.Read(room[:cap(room)])
		x.body.Write(room[:n])
		done := errors.Is(err, io.EOF)
		if err != nil && !done {
			return visit.Invalidf("the body was cut short, or came too slowly")
		}
		if done || x.body.Len() > maxBody {
			if err := x.charge(requestBytes + x.body.Len() - charged); err != nil {
				return err
			}
			charged = requestBytes + x.body.Len()
		}
		if done && x.body.Len() <= limit {
			x.reader.reset(bytes.TrimPrefix(x.body.Bytes(), []byte("\uFEFF")))
			return nil
		}
	}
	return visit.Errorf(visit.TooLarge, "the body is larger than this route's limit of %d KiB", limit>>10)
}

// bodyReader walks a JSON body. Broken JSON ends the walk; a bad value only spoils the object that holds it.
type bodyReader struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	text    string // a copy of the body, which all strings without escapes share
	broken  error
}

// Bad text and repeated names are found here, for each object, rather than by the decoder for the whole body.
var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

func (b *bodyReader) reset(body []byte) {
	b.input, b.text, b.broken = *bytes.NewBuffer(body), string(body), nil
	b.decoder.Reset(&b.input, lenient...)
}

func (b *bodyReader) isEmpty() bool { return strings.TrimSpace(b.text) == "" }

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

// object consumes an object that may have the given fields. It calls read for each that is not
// null, to consume its value, and returns the first thing that is wrong.
func (b *bodyReader) object(what string, fields []string, read func(field string) error) (invalid error) {
	if !b.enter('{') {
		return visit.Invalidf("%s must be a JSON object", what)
	}
	for seen := 0; b.more('}'); {
		name, _ := unquote("a field name", b.value())
		i := slices.Index(fields, name)
		switch {
		case invalid != nil:
		case i < 0:
			invalid = visit.Invalidf("unknown field %.40q; the fields are %s", name, strings.Join(fields, ", "))
		case seen&(1<<i) != 0:
			invalid = visit.Invalidf("%s is given more than once", name)
		default:
			if seen |= 1 << i; b.decoder.PeekKind() != 'n' {
				invalid = read(fields[i])
				continue
			}
		}
		b.value()
	}
	return invalid
}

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
	case strings.Trim(raw, "-0123456789") == "":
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
