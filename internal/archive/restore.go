package archive

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"

	"golang.org/x/sync/errgroup"

	"footprints/internal/importer/spool"
	"footprints/persistence"
)

// batchBytes is how much of an export goes in one transaction. Flushes and removals wait for that long.
const batchBytes = 1 << 20

// Lines is a file's numbered lines, without the blank ones.
type Lines interface {
	All() iter.Seq2[int, string]
	Err() error
}

// Archive is an export that has been checked to its end, and waits in a temporary file.
type Archive struct {
	Contents Contents
	// id covers the items too, so that an edited export cannot carry on from where the original stopped.
	id   string
	file *os.File
}

// Read checks an export. The Archive must be closed.
func Read(ctx context.Context, lines Lines) (*Archive, error) {
	file, err := spool.TempFile()
	if err != nil {
		return nil, err
	}
	a := &Archive{Contents: Contents{}, file: file}
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(file, sum), 256<<10)
	if err = a.check(ctx, lines, out); err == nil {
		err = spool.Explain(out.Flush())
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	a.id += " " + hex.EncodeToString(sum.Sum(nil))
	return a, nil
}

// Close removes the temporary file.
func (a *Archive) Close() { _ = a.file.Close() }

func (a *Archive) check(ctx context.Context, lines Lines, out *bufio.Writer) error {
	ended := false
	for number, text := range lines.All() {
		var err error
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case a.id == "":
			err = a.checkHeader(text)
		case ended:
			err = errors.New("there is more after the end marker")
		default:
			if ended, err = a.checkLine(text); !ended {
				_, _ = out.WriteString(text) // Flush reports it
				_ = out.WriteByte('\n')
			}
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); err != nil || ended {
		return err
	}
	return errors.New("the export has no end marker, so it was cut short")
}

func (a *Archive) checkHeader(text string) error {
	var h header
	err := json.Unmarshal([]byte(text), &h)
	if h.Version > formatVersion {
		return fmt.Errorf("the export has format %d, which this version of Footprints is too old to read: upgrade it", h.Version)
	}
	if err != nil || h.Version < 1 || h.ID == "" {
		return errors.New("the export's header is damaged")
	}
	a.id = fmt.Sprintf("%.64q", h.ID)
	return nil
}

func (a *Archive) checkLine(text string) (isEnd bool, err error) {
	l, err := parseLine([]byte(text))
	switch {
	case err != nil:
		return false, err
	case l.Kind != endKind:
		a.Contents[l.Kind]++
		_, err = l.item()
		return false, err
	case l.Items != a.Contents.Items():
		return true, fmt.Errorf("the end marker counts %d items, but the file has %d", l.Items, a.Contents.Items())
	}
	return true, nil
}

// Restored counts the items that a Restore had no need, or no right, to write.
type Restored struct{ Before, Erased int64 }

// Restore writes the items that earlier runs have not, and tells progress how many each step took.
func (a *Archive) Restore(ctx context.Context, store *persistence.Store, progress func(items int)) (r Restored, err error) {
	if r.Before, err = store.BeginRestore(ctx, a.id); err != nil {
		return r, err
	}
	progress(int(r.Before))
	// The next batch is decoded while Postgres works on this one.
	group, ctx := errgroup.WithContext(ctx)
	batches := make(chan []persistence.Item)
	group.Go(func() error {
		defer close(batches)
		return a.cutBatches(ctx, r.Before, batches)
	})
	group.Go(func() error {
		done := r.Before
		for items := range batches {
			erased, err := store.Restore(ctx, a.id, done, items)
			if err != nil {
				return err
			}
			if err := store.SweepAll(ctx); err != nil {
				return err
			}
			done, r.Erased = done+int64(len(items)), r.Erased+erased
			progress(len(items))
		}
		return nil
	})
	err = group.Wait()
	return r, err
}

func (a *Archive) cutBatches(ctx context.Context, skip int64, batches chan<- []persistence.Item) error {
	in := bufio.NewReaderSize(io.NewSectionReader(a.file, 0, math.MaxInt64), 256<<10)
	var (
		items []persistence.Item
		size  int
	)
	for read, total := int64(1), a.Contents.Items(); read <= total; read++ {
		text, err := in.ReadBytes('\n')
		if err != nil {
			return spool.Explain(err)
		}
		if read <= skip {
			continue
		}
		l, parseErr := parseLine(text)
		item, err := l.item()
		if err = cmp.Or(parseErr, err); err != nil {
			return spool.Explain(err)
		}
		if items, size = append(items, item), size+len(text); size < batchBytes && read < total {
			continue
		}
		select {
		case batches <- items:
			items, size = make([]persistence.Item, 0, len(items)), 0
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
