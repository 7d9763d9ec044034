package visit

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Size limits, in bytes.
const (
	MaxID     = 128
	MaxName   = 256
	MaxSource = 32
)

// Partitions is how many parts the spaces are split into. Stored data depends on it.
const Partitions = 256

// Partition is the unit of ownership and of locking.
type Partition uint8

// AllPartitions lists them in order.
func AllPartitions() []Partition {
	all := make([]Partition, Partitions)
	for i := range all {
		all[i] = Partition(i)
	}
	return all
}

// PackPartitions writes each partition as a byte.
func PackPartitions(partitions []Partition) []byte { return convert[byte](partitions) }

// UnpackPartitions reverses PackPartitions.
func UnpackPartitions(packed []byte) []Partition { return convert[Partition](packed) }

func convert[To, From ~uint8](from []From) []To {
	to := make([]To, len(from))
	for i, value := range from {
		to[i] = To(value)
	}
	return to
}

// SpaceKey stands for a space id in indexes and tombstones: the first 16 bytes of its SHA-256.
type SpaceKey [16]byte

// VisitorKey stands for a visitor id in the same way, in 8 bytes. It is never zero.
type VisitorKey int64

// IdempotencyKey stands for a visit_id within one space. It is never zero.
type IdempotencyKey int64

// KeyOfSpace hashes a space id.
func KeyOfSpace(id string) SpaceKey {
	sum := hash(id)
	return SpaceKey(sum[:16])
}

// Partition is where the space belongs.
func (k SpaceKey) Partition() Partition { return Partition(k[0]) }

// KeyOfVisitor hashes a visitor id.
func KeyOfVisitor(id string) VisitorKey { return VisitorKey(shortHash(id)) }

// KeyOfVisit hashes a visit_id.
func KeyOfVisit(id string) IdempotencyKey { return IdempotencyKey(shortHash(id)) }

func shortHash(id string) int64 {
	sum := hash(id)
	return nonZero(int64(binary.BigEndian.Uint64(sum[:])))
}

func nonZero(key int64) int64 {
	if key == 0 {
		return 1
	}
	return key
}

func hash(id string) [sha256.Size]byte {
	var onStack [MaxID]byte
	return sha256.Sum256(append(onStack[:0], id...))
}

// CheckID refuses what cannot be an id. The error names field and never quotes the value.
func CheckID(field, id string) error {
	if id == "" {
		return Invalidf("%s is required and must not be empty", field)
	}
	return checkText(field, id, MaxID)
}

// CheckNewID is CheckID for an id that is about to be stored. It also refuses a . or .. between slashes,
// since a proxy that decodes and tidies a path would turn a request about that id into one about another.
func CheckNewID(field, id string) error {
	if strings.Contains(id, ".") {
		for segment := range strings.SplitSeq(id, "/") {
			if segment == "." || segment == ".." {
				return Invalidf("%s has a . or .. path segment, which a proxy could resolve to another id", field)
			}
		}
	}
	return CheckID(field, id)
}

// CheckSource refuses what cannot be the label of a visit.
func CheckSource(field, source string) error { return checkText(field, source, MaxSource) }

// CheckName refuses what cannot be a name.
func CheckName(field, name string) error { return checkText(field, name, MaxName) }

func checkText(field, text string, limit int) error {
	if len(text) > limit {
		return Invalidf("%s is %d bytes long; the limit is %d", field, len(text), limit)
	}
	if isPrintableASCII(text) {
		return nil
	}
	if !utf8.ValidString(text) {
		return Invalidf("%s is not valid UTF-8", field)
	}
	for _, r := range text {
		if unicode.IsControl(r) {
			return Invalidf("%s contains the control character %U", field, r)
		}
	}
	return nil
}

func isPrintableASCII(text string) bool {
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' {
			return false
		}
	}
	return true
}
