package persistence

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// keyArrayCodec writes the long arrays of keys and numbers that flushes and loads send. pgx's own
// codec boxes and plans each element. All else is left to it.
type keyArrayCodec struct{ *pgtype.ArrayCodec }

func registerKeyArrays(_ context.Context, conn *pgx.Conn) error {
	for _, oid := range []uint32{pgtype.Int8ArrayOID, pgtype.UUIDArrayOID} {
		array, _ := conn.TypeMap().TypeForOID(oid) // both are built in
		conn.TypeMap().RegisterType(&pgtype.Type{Name: array.Name, OID: oid, Codec: keyArrayCodec{array.Codec.(*pgtype.ArrayCodec)}})
	}
	return nil
}

func (c keyArrayCodec) PlanEncode(m *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	_, isNumbers := value.([]int64)
	_, isKeys := value.([][16]byte)
	switch {
	case format != pgtype.BinaryFormatCode:
	case isNumbers && oid == pgtype.Int8ArrayOID:
		return arrayPlan[int64]{pgtype.Int8OID, 8, func(b []byte, n int64) []byte { return binary.BigEndian.AppendUint64(b, uint64(n)) }}
	case isKeys && oid == pgtype.UUIDArrayOID:
		return arrayPlan[[16]byte]{pgtype.UUIDOID, 16, func(b []byte, key [16]byte) []byte { return append(b, key[:]...) }}
	}
	return c.ArrayCodec.PlanEncode(m, oid, format, value)
}

// arrayPlan writes a slice of elements that all have one size.
type arrayPlan[T any] struct {
	elementOID, size uint32
	appendElement    func([]byte, T) []byte
}

func (p arrayPlan[T]) Encode(value any, b []byte) ([]byte, error) {
	const dimensions, hasNulls, firstIndex = 1, 0, 1
	elements := value.([]T)
	for _, field := range []uint32{dimensions, hasNulls, p.elementOID, uint32(len(elements)), firstIndex} {
		b = binary.BigEndian.AppendUint32(b, field)
	}
	b = slices.Grow(b, len(elements)*int(4+p.size))
	for _, element := range elements {
		b = p.appendElement(binary.BigEndian.AppendUint32(b, p.size), element)
	}
	return b, nil
}
