package importer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine = 1 << 20
	// headBytes is how much of a file is looked at to tell its format.
	headBytes = 64 << 10
)

// Lines is a file's text, a line at a time, with a short view ahead.
type Lines struct {
	text     *bufio.Reader // decoded
	head     string        // the start of text, without leading space
	scanner  *bufio.Scanner
	encoding string
	// replaces is set when the decoder marks bad bytes with U+FFFD. UTF-8 passes through as it is,
	// so that a name may really contain that character.
	replaces bool
	ahead    []string
	number   int // of the line that next returned last
}

// NewLines decodes r from the named encoding, unless a byte order mark says otherwise.
func NewLines(r io.Reader, encoding string) (*Lines, error) {
	named, err := htmlindex.Get(encoding)
	if err != nil {
		return nil, fmt.Errorf("--encoding: %q is not an encoding such as utf-8, gbk, big5, shift_jis, windows-1252 or utf-16le", encoding)
	}
	l := &Lines{encoding: encoding, replaces: named != unicode.UTF8}
	fallback := transform.Transformer(transform.Nop)
	if l.replaces {
		fallback = named.NewDecoder()
	}
	l.text = bufio.NewReaderSize(transform.NewReader(bufio.NewReaderSize(r, 256<<10), unicode.BOMOverride(fallback)), headBytes)
	head, err := l.text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	l.head = strings.TrimSpace(string(head))
	l.scanner = bufio.NewScanner(l.text)
	l.scanner.Buffer(make([]byte, 64<<10), maxLine)
	l.scanner.Split(splitLines)
	return l, nil
}

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, data[end] == '\r' && end+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}

// scan leaves out the byte order marks that joining files puts in the middle, and a last line that an error cut short.
func (l *Lines) scan() (string, bool) {
	if !l.scanner.Scan() || l.scanner.Err() != nil {
		return "", false
	}
	return strings.TrimPrefix(l.scanner.Text(), "\uFEFF"), true
}

// peek returns the line that comes after n more.
func (l *Lines) peek(n int) (string, bool) {
	for len(l.ahead) <= n {
		line, ok := l.scan()
		if !ok {
			return "", false
		}
		l.ahead = append(l.ahead, line)
	}
	return l.ahead[n], true
}

func (l *Lines) next() (line string, ok bool) {
	if ok = len(l.ahead) > 0; ok {
		line, l.ahead = l.ahead[0], l.ahead[1:]
	} else if line, ok = l.scan(); !ok {
		return "", false
	}
	l.number++
	return line, true
}

// First returns the start of the first line that is not blank, and uses up nothing.
func (l *Lines) First() string {
	if end := strings.IndexAny(l.head, "\r\n"); end >= 0 {
		return strings.TrimSpace(l.head[:end])
	}
	return l.head
}

// All yields the remaining lines that are not blank, with their numbers. Check Err afterwards.
func (l *Lines) All() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for line, ok := l.next(); ok; line, ok = l.next() {
			if strings.TrimSpace(line) != "" && !yield(l.number, line) {
				return
			}
		}
	}
}

// Err is what ended the text early, if anything did.
func (l *Lines) Err() error {
	if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of 1 MiB; each row needs a line of its own", l.number+len(l.ahead)+1)
	}
	return l.scanner.Err()
}

func (l *Lines) decodes(line string) bool {
	return utf8.ValidString(line) && (!l.replaces || !strings.Contains(line, "\uFFFD"))
}

func (l *Lines) undecodable() string {
	return "not valid " + l.encoding + "; name the file's encoding with --encoding, as in gbk or windows-1252"
}
