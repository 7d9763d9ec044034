// Package wire is the format of calls between nodes. Nothing that it decodes is trusted to be well formed.
package wire

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate

import (
	"github.com/asynkron/protoactor-go/remote"
)

// Serialize makes an Envelope its own form in memory, for Proto.Remote.
func (e *Envelope) Serialize() (remote.RootSerialized, error) { return e, nil }

// Deserialize is the reverse of Serialize.
func (e *Envelope) Deserialize() (remote.RootSerializable, error) { return e, nil }

// joinTexts packs the texts of rows into one column, which costs two allocations however many there are.
func joinTexts(rows, each int, textsOf func(row int) [3]string) (joined []byte, sizes []uint32) {
	sizes = make([]uint32, 0, rows*each)
	total := 0
	for row := range rows {
		texts := textsOf(row)
		for _, text := range texts[:each] {
			sizes, total = append(sizes, uint32(len(text))), total+len(text)
		}
	}
	joined = make([]byte, 0, total)
	for row := range rows {
		texts := textsOf(row)
		for _, text := range texts[:each] {
			joined = append(joined, text...)
		}
	}
	return joined, sizes
}

// texts reads what joinTexts packed.
type texts struct {
	rest  string
	sizes []uint32
}

// splitTexts reports whether the column holds exactly count texts.
func splitTexts(joined []byte, sizes []uint32, count int) (_ texts, ok bool) {
	var total uint64
	for _, size := range sizes {
		total += uint64(size)
	}
	return texts{string(joined), sizes}, len(sizes) == count && total == uint64(len(joined))
}

func (t *texts) next() (text string) {
	text, t.rest, t.sizes = t.rest[:t.sizes[0]], t.rest[t.sizes[0]:], t.sizes[1:]
	return text
}

// setSparse writes to a column that stays empty while all its values are zero.
func setSparse[T comparable](column *[]T, rows, row int, value T) {
	var zero T
	if value == zero {
		return
	}
	if *column == nil {
		*column = make([]T, rows)
	}
	(*column)[row] = value
}

func getSparse[T any](column []T, row int) (value T) {
	if len(column) > 0 {
		value = column[row]
	}
	return value
}

func fitsSparse[T any](column []T, rows int) bool { return len(column) == 0 || len(column) == rows }

func convert[To, From ~int64 | ~uint8](from []From) (to []To) {
	if len(from) > 0 {
		to = make([]To, len(from))
	}
	for i, value := range from {
		to[i] = To(value)
	}
	return to
}
