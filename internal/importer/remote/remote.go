// Package remote streams rows out of another program's MySQL, MariaDB, Postgres, Redis or Valkey. It only reads.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	connectTimeout = 10 * time.Second
	// batchBytes is how much text gathers before it is handed to the Consumer.
	batchBytes = 64 << 10
)

// Source says what to read. SQL needs Query or Table, and Redis needs Keys.
type Source struct {
	URL string
	// Password is used when the URL has none.
	Password           string
	Query, Table, Keys string
}

// Consumer takes a result. An error from either function ends the reading.
type Consumer struct {
	// Columns is called once, before any row. It returns the index of the column that has the times, or -1.
	Columns func(names []string) (timeColumn int, err error)
	Rows    func(*Batch) error
}

// Batch is some whole rows as text. NULL is empty.
type Batch struct {
	Cells   []string // row after row
	IsFloat []bool   // by column
}

var urlStart = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+:]*://`)

// IsURL tells a database's address from the name of a file.
func IsURL(text string) bool { return urlStart.MatchString(text) }

// Label names the source without its user, password or options.
func (s *Source) Label() string {
	u, err := s.parse()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprintf("%s://%s%s %s", u.Scheme, u.Host, u.Path, s.Table+s.Keys))
}

// parse gives none of the library's messages, which quote the URL.
func (s *Source) parse() (*url.URL, error) {
	u, err := url.Parse(s.URL)
	// An @ further on means that a / ? or # in the password ended the host early, so that the rest would be printed.
	if err != nil || strings.Contains(u.Path+u.Fragment+u.Opaque, "@") || u.User == nil && strings.Contains(u.RawQuery, "@") {
		return nil, errors.New("the source is not a valid URL; percent-encode its password, or give that in --source-password-file")
	}
	if _, has := u.User.Password(); !has && s.Password != "" {
		u.User = url.UserPassword(u.User.Username(), s.Password)
	}
	return u, nil
}

// Read streams the source to the consumer. It fetches the next rows while the consumer works on the last ones.
func Read(ctx context.Context, s *Source, consumer Consumer) error {
	u, err := s.parse()
	if err != nil {
		return err
	}
	var fetch func(context.Context, *url.URL, *Source, *output) error
	switch u.Scheme {
	case "mysql", "mariadb":
		fetch = fetchMySQL
	case "postgres", "postgresql":
		fetch = fetchPostgres
	case "redis", "rediss", "valkey", "valkeys":
		fetch = fetchRedis
	default:
		return fmt.Errorf("cannot read from %s://; use mysql://, postgres:// or redis://, or save the rows as a file", u.Scheme)
	}
	group, ctx := errgroup.WithContext(ctx)
	batches := make(chan *Batch, 4)
	group.Go(func() error {
		defer close(batches)
		out := &output{columns: consumer.Columns, batches: batches}
		if err := fetch(ctx, u, s, out); err != nil {
			return fmt.Errorf("%s: %w", s.Label(), err)
		}
		return out.flush(ctx)
	})
	group.Go(func() error {
		for batch := range batches {
			if err := consumer.Rows(batch); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// statement is the SQL to run. quote is the dialect's mark around a name.
func (s *Source) statement(quote string) (string, error) {
	switch {
	case s.Keys != "":
		return "", errors.New("--keys is for Redis; use --query or --table")
	case (s.Query == "") == (s.Table == ""):
		return "", errors.New("say what to read with either --query 'SELECT ...' or --table NAME")
	case s.Query != "":
		return s.Query, nil
	}
	name := strings.NewReplacer(quote, quote+quote, ".", quote+"."+quote).Replace(s.Table)
	return "SELECT * FROM " + quote + name + quote, nil
}

// output gathers cells into batches. The cells of a batch share one string, which spares an allocation for each.
type output struct {
	columns func(names []string) (timeColumn int, err error)
	batches chan<- *Batch
	isFloat []bool

	rows int64
	text []byte
	ends []int // of the cells in text
}

var errNoResult = errors.New("the query gives no columns; it must be a SELECT")

func (o *output) begin(names []string, isFloat []bool) (timeColumn int, err error) {
	if len(names) == 0 {
		return 0, errNoResult
	}
	o.isFloat = isFloat
	return o.columns(names)
}

// endCell follows the appending of a cell to text.
func (o *output) endCell() { o.ends = append(o.ends, len(o.text)) }

func (o *output) endRow(ctx context.Context) error {
	o.rows++
	if len(o.text)+len(o.ends) < batchBytes {
		return nil
	}
	return o.flush(ctx)
}

func (o *output) flush(ctx context.Context) error {
	batch := &Batch{Cells: make([]string, len(o.ends)), IsFloat: o.isFloat}
	text, start := string(o.text), 0
	for i, end := range o.ends {
		batch.Cells[i], start = text[start:end], end
	}
	o.text, o.ends = o.text[:0], o.ends[:0]
	select {
	case o.batches <- batch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lost explains an error that did not come from the server.
func (o *output) lost(err error) error {
	return fmt.Errorf("the connection was lost after %d rows; run the import again: %w", o.rows, err)
}

func cannotConnect(err error) error { return fmt.Errorf("cannot connect: %w", err) }

func wrongPassword(err error) error {
	return fmt.Errorf("the user or password was refused; give the password in FOOTPRINTS_SOURCE_PASSWORD or --source-password-file: %w", err)
}
