package importer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"footprints/internal/importer/remote"
)

// Database is an Input that reads another program's database. Its values are taken exactly as they are.
type Database struct {
	remote.Source
	// Progress is told of the rows as they are read.
	Progress func(rows int)
}

func (db *Database) each(ctx context.Context, l *layout, take func(*position, *record, error) error) error {
	var (
		header []string
		used   places
		unused []*unusedColumn
		at     = position{unit: "row"}
		rec    record
	)
	return remote.Read(ctx, &db.Source, remote.Consumer{
		Columns: func(names []string) (timeColumn int, err error) {
			header = names
			if db.Keys != "" { // a sorted set holds whichever time the kind has
				header[remote.ScoreColumn] = l.names[timeField]
			}
			var missing []string
			if used, missing = l.wanted.locate(header); len(missing) > 0 {
				return 0, fmt.Errorf("the result has no column %s, only %.64q; rename with AS in --query, or use --columns or --from",
					strings.Join(missing, ", "), header)
			}
			unused = l.unused.inHeader(header, &used)
			return used[timeField], l.wanted.checkDistinct(header, &used)
		},
		Rows: func(batch *remote.Batch) error {
			for cells := range slices.Chunk(batch.Cells, len(header)) {
				for f, i := range used {
					if i >= 0 {
						rec.text[f], rec.present[f], rec.exact[f] = cells[i], true, !batch.IsFloat[i]
					}
				}
				for i, c := range unused {
					if c.watching() {
						c.note(cells[i])
					}
				}
				at.number++
				if err := take(&at, &rec, nil); err != nil {
					return err
				}
			}
			db.Progress(len(batch.Cells) / len(header))
			return nil
		},
	})
}
