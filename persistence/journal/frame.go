package journal

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// A frame is what one sync writes:
//
//	magic (3 bytes) | last (1) | payload length (4) | CRC-32C (4) | payload
//
// last is 1 on the frame that ends a segment. Numbers are little-endian.
const headerSize = 12

var (
	magic      = []byte{0xff, 'F', 'P'}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// seedOf ties checksums to one segment of one timeline.
func seedOf(timeline string, segment int64) uint32 {
	return crc32.Checksum(fmt.Appendf(nil, "%s/%d", timeline, segment), castagnoli)
}

// checksum also covers the frame's offset, so that stale or misplaced bytes never pass for a frame.
func checksum(seed uint32, offset int64, frame []byte) uint32 {
	sum := crc32.Update(seed^uint32(offset), castagnoli, frame[:8])
	return crc32.Update(sum, castagnoli, frame[headerSize:])
}

// finishFrame fills in the header that frame starts with.
func finishFrame(frame []byte, seed uint32, offset int64, last bool) {
	copy(frame, magic)
	frame[3] = 0
	if last {
		frame[3] = 1
	}
	binary.LittleEndian.PutUint32(frame[4:], uint32(len(frame)-headerSize))
	binary.LittleEndian.PutUint32(frame[8:], checksum(seed, offset, frame))
}

// frameAt returns the valid frame at offset, or nil.
func frameAt(file []byte, seed uint32, offset int) []byte {
	rest := file[offset:]
	if len(rest) < headerSize || !bytes.HasPrefix(rest, magic) {
		return nil
	}
	size := headerSize + int64(binary.LittleEndian.Uint32(rest[4:]))
	if size > int64(len(rest)) || binary.LittleEndian.Uint32(rest[8:]) != checksum(seed, int64(offset), rest[:size]) {
		return nil
	}
	return rest[:size]
}

// contents is what a segment file holds.
type contents struct {
	payload    []byte // of the valid frames at the start, joined
	end        int    // where those frames stop
	closed     bool   // the last of them ends the segment
	frameAfter bool   // a valid frame follows something that is not one
}

func parseSegment(file []byte, seed uint32) contents {
	var c contents
	for !c.closed {
		frame := frameAt(file, seed, c.end)
		if frame == nil {
			break
		}
		c.payload = append(c.payload, frame[headerSize:]...)
		c.end += len(frame)
		c.closed = frame[3] == 1
	}
	for offset := c.end; !c.frameAfter; offset++ {
		skip := bytes.Index(file[offset:], magic)
		if skip < 0 {
			break
		}
		offset += skip
		c.frameAfter = frameAt(file, seed, offset) != nil
	}
	return c
}
