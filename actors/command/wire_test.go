package command

import (
	"errors"
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	"footprints/internal/visit"
)

func TestEveryCommandIsEncodedAsItsRequest(t *testing.T) {
	t.Parallel()
	var commands []Command
	for number, messageType := range requests.types {
		c := reflect.New(messageType).Interface().(Command)
		commands = append(commands, c)
		var request Request
		if err := proto.Unmarshal(Encode([]Command{c}), &request); err != nil {
			t.Fatal(err)
		}
		if m := request.ProtoReflect(); m.WhichOneof(m.Descriptor().Oneofs().Get(0)).Number() != number {
			t.Errorf("a %T is read as %v", c, &request)
		}
	}
	commands = append(commands, &RecordVisit{Space: "bob", Visitor: "ann", Name: string(make([]byte, 200)), At: 1})
	encoded := Encode(commands)
	decoded, err := Decode(encoded, len(commands))
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range commands {
		if !proto.Equal(decoded[i], c) {
			t.Errorf("got %T %v, want %T %v", decoded[i], decoded[i], c, c)
		}
	}
	for _, count := range []int{len(commands) - 1, len(commands) + 1, 1<<31 - 1} {
		if _, err := Decode(encoded, count); !errors.Is(err, ErrGarbled) {
			t.Errorf("%d commands taken for %d gave %v", len(commands), count, err)
		}
	}
}

func TestRepliesOfEveryKindComeBackTheSame(t *testing.T) {
	t.Parallel()
	sent := []Reply{{}, {Err: ErrNotOwner}, {Err: visit.Invalidf("no")}, {Result: &Stats{}}, {Result: &VisitResult{At: 7}}}
	got := make([]Reply, len(sent))
	if err := DecodeReplies(EncodeReplies(sent), got); err != nil {
		t.Fatal(err)
	}
	for i := range sent {
		if !reflect.DeepEqual(got[i].Err, sent[i].Err) || !proto.Equal(got[i].Result, sent[i].Result) {
			t.Errorf("got %v, want %v", got[i], sent[i])
		}
	}
}
