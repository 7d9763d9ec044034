package command

import (
	"errors"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"footprints/internal/visit"
)

// A Request or a Response is a single field on the wire, so a list of them needs no framing of its own.
// Decoded strings share the memory of the encoded list, which must never be reused.

var (
	// ErrUnknownCommand is for a command that only a newer release knows.
	ErrUnknownCommand = visit.Errorf(visit.Unavailable, "the node that serves this space runs an earlier release, which cannot do this")
	// ErrGarbled is for a list that is not as long as it should be, or is not protobuf.
	ErrGarbled = visit.Errorf(visit.Internal, "a node could not decode a call from another")
)

// generated is what vtprotobuf adds to each message.
type generated interface {
	proto.Message
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVTUnsafe([]byte) error
}

// oneof finds a message's field from the descriptors, so that a new command needs no case here.
// Setting and getting the field by reflection would be a sixteenth of a forwarded page.
type oneof struct {
	numbers map[reflect.Type]protowire.Number
	types   map[protowire.Number]reflect.Type
}

var requests, responses oneof

// The descriptors exist only once the generated code's own init has run.
func init() {
	requests, responses = oneofIn(&Request{}), oneofIn(&Response{})
}

func oneofIn(holder proto.Message) oneof {
	o := oneof{numbers: map[reflect.Type]protowire.Number{}, types: map[protowire.Number]reflect.Type{}}
	fields := holder.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		pointer := reflect.TypeOf(holder.ProtoReflect().NewField(field).Message().Interface())
		o.numbers[pointer], o.types[field.Number()] = field.Number(), pointer.Elem()
	}
	return o
}

// encode sizes the messages first, so that they share one buffer. Each message must have a field for its type.
func (o *oneof) encode(count int, messageAt func(i int) proto.Message) []byte {
	const maxHeader = 2 + 5 // a tag and a length
	type field struct {
		message generated
		size    int
	}
	var room [8]field
	fields, total := room[:0], 0
	for i := range count {
		message := messageAt(i).(generated)
		fields = append(fields, field{message, message.SizeVT()})
		total += maxHeader + fields[i].size
	}
	b := make([]byte, 0, total)
	for _, f := range fields {
		b = protowire.AppendVarint(protowire.AppendTag(b, o.numbers[reflect.TypeOf(f.message)], protowire.BytesType), uint64(f.size))
		b = b[:len(b)+f.size]
		_, _ = f.message.MarshalToSizedBufferVT(b) // it fills the end of b, and has no way to fail
	}
	return b
}

// decode calls take with each of count messages, or with nil for one that it does not know.
func (o *oneof) decode(b []byte, count int, take func(i int, message proto.Message)) error {
	for i := range count {
		number, kind, n := protowire.ConsumeTag(b)
		if n < 0 || kind != protowire.BytesType {
			return ErrGarbled
		}
		body, m := protowire.ConsumeBytes(b[n:])
		if m < 0 {
			return ErrGarbled
		}
		b = b[n+m:]
		message := o.newMessage(number)
		if message != nil && message.UnmarshalVTUnsafe(body) != nil {
			return ErrGarbled
		}
		take(i, message)
	}
	if len(b) > 0 {
		return ErrGarbled
	}
	return nil
}

func (o *oneof) newMessage(number protowire.Number) generated {
	if messageType := o.types[number]; messageType != nil {
		return reflect.New(messageType).Interface().(generated)
	}
	return nil
}

// Encode writes commands for another node.
func Encode(commands []Command) []byte {
	return requests.encode(len(commands), func(i int) proto.Message { return commands[i] })
}

// Decode reverses Encode.
func Decode(encoded []byte, count int) (commands []Command, err error) {
	allKnown := true
	commands = make([]Command, 0, min(count, len(encoded)))
	err = requests.decode(encoded, count, func(_ int, message proto.Message) {
		c, known := message.(Command)
		commands, allKnown = append(commands, c), allKnown && known
	})
	if err == nil && !allKnown {
		err = ErrUnknownCommand
	}
	return commands, err
}

// EncodeReplies writes replies for another node.
func EncodeReplies(replies []Reply) []byte {
	return responses.encode(len(replies), func(i int) proto.Message {
		switch reply := replies[i]; {
		case reply.Err == nil && reply.Result != nil:
			return reply.Result
		case reply.Err == nil:
			return &Done{}
		case errors.Is(reply.Err, ErrNotOwner):
			return &Failure{NotOwner: true}
		default:
			known := visit.AsError(reply.Err)
			return &Failure{Code: string(known.Code), Detail: known.Detail}
		}
	})
}

// DecodeReplies reverses EncodeReplies. It fills in all of replies, or else fails.
func DecodeReplies(encoded []byte, replies []Reply) error {
	return responses.decode(encoded, len(replies), func(i int, message proto.Message) {
		switch message := message.(type) {
		case *Done:
			replies[i] = Reply{}
		case *Failure:
			replies[i] = Reply{Err: &visit.Error{Code: visit.Code(message.Code), Detail: message.Detail}}
			if message.NotOwner {
				replies[i].Err = ErrNotOwner
			}
		default:
			replies[i] = Reply{Result: message}
		}
	})
}
