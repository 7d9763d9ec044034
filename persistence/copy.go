package persistence

import (
	"bytes"
	"context"
	"encoding/binary"

	"footprints/internal/visit"
)

// copyRows builds the input of a binary COPY. pgx's CopyFrom boxes every value, which costs more
// than all the rest of a flush does in this process.
type copyRows struct{ data []byte }

const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

func (c *copyRows) row(columns uint16) *copyRows {
	if len(c.data) == 0 {
		c.data = append(c.data, copyHeader...)
	}
	c.data = binary.BigEndian.AppendUint16(c.data, columns)
	return c
}

func (c *copyRows) bigint(n int64) *copyRows {
	c.data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(c.data, 8), uint64(n))
	return c
}

func (c *copyRows) boolean(b bool) *copyRows {
	if b {
		return c.text("\x01")
	}
	return c.text("\x00")
}

func (c *copyRows) text(s string) *copyRows {
	c.data = append(binary.BigEndian.AppendUint32(c.data, uint32(len(s))), s...)
	return c
}

func (c *copyRows) bytea(b []byte) *copyRows {
	c.data = append(binary.BigEndian.AppendUint32(c.data, uint32(len(b))), b...)
	return c
}

func (c *copyRows) byteaOrNull(b []byte) *copyRows {
	if b == nil {
		c.data = append(c.data, 0xff, 0xff, 0xff, 0xff)
		return c
	}
	return c.bytea(b)
}

func (c *copyRows) uuid(key visit.SpaceKey) *copyRows { return c.bytea(key[:]) }

// copy sends what is queued, then the rows, into a table given with its columns.
func (t *tx) copy(ctx context.Context, table string, rows *copyRows) error {
	if len(rows.data) == 0 {
		return nil
	}
	if err := t.send(ctx); err != nil {
		return err
	}
	input := bytes.NewReader(append(rows.data, 0xff, 0xff))
	_, err := t.conn.Conn().PgConn().CopyFrom(ctx, input, "COPY "+table+" FROM STDIN (FORMAT binary)")
	return err
}
