package archive

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"time"

	"footprints/persistence"
)

// Write streams one snapshot of the store. The end marker is only written after all the rest.
func Write(ctx context.Context, store *persistence.Store, w io.Writer, now time.Time) (Contents, error) {
	out := bufio.NewWriterSize(w, 256<<10)
	encoder := jsontext.NewEncoder(out)
	if err := json.MarshalEncode(encoder, header{formatVersion, rand.Text(), now.UTC().Format(time.RFC3339)}); err != nil {
		return nil, err
	}
	// Ending the query spares a failed write from waiting while Postgres sends the rest.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	contents := Contents{}
	var l line
	err := store.Export(ctx, func(item *persistence.Item) error {
		contents[item.Kind]++
		l = lineOf(item)
		err := json.MarshalEncode(encoder, &l)
		if err != nil {
			cancel()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := json.MarshalEncode(encoder, line{Kind: endKind, Items: contents.Items()}); err != nil {
		return nil, err
	}
	return contents, out.Flush()
}
