package command

import (
	"errors"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"footprints/internal/visit"
)

// oneof finds the field for a message by its type, so that a new command needs no case here.
type oneof struct {
	descriptor protoreflect.OneofDescriptor
	fields     map[protoreflect.MessageDescriptor]protoreflect.FieldDescriptor
}

var requestOneof, responseOneof oneof

// The descriptors exist only once the generated code's own init has run.
func init() {
	requestOneof, responseOneof = oneofIn(&Request{}), oneofIn(&Response{})
}

func oneofIn(holder proto.Message) oneof {
	o := oneof{
		descriptor: holder.ProtoReflect().Descriptor().Oneofs().Get(0),
		fields:     map[protoreflect.MessageDescriptor]protoreflect.FieldDescriptor{},
	}
	for i := range o.descriptor.Fields().Len() {
		field := o.descriptor.Fields().Get(i)
		o.fields[field.Message()] = field
	}
	return o
}

func (o *oneof) set(holder, value proto.Message) {
	message := value.ProtoReflect()
	holder.ProtoReflect().Set(o.fields[message.Descriptor()], protoreflect.ValueOfMessage(message))
}

func (o *oneof) get(holder proto.Message) proto.Message {
	message := holder.ProtoReflect()
	if field := message.WhichOneof(o.descriptor); field != nil {
		return message.Get(field).Message().Interface()
	}
	return nil
}

// Wrap puts a command in the Request, which must have a field for its type.
func (r *Request) Wrap(c Command) { requestOneof.set(r, c) }

// Unwrap returns the command, or nil for one that only a newer release knows.
func (r *Request) Unwrap() Command {
	c, _ := requestOneof.get(r).(Command)
	return c
}

// Wrap puts a reply in the Response.
func (r *Response) Wrap(reply Reply) {
	switch {
	case errors.Is(reply.Err, ErrNotOwner):
		r.NotOwner = true
	case reply.Err != nil:
		known := visit.AsError(reply.Err)
		r.ErrorCode, r.ErrorDetail = string(known.Code), known.Detail
	case reply.Result != nil:
		responseOneof.set(r, reply.Result)
	}
}

// Unwrap returns the reply.
func (r *Response) Unwrap() Reply {
	switch {
	case r.NotOwner:
		return Reply{Err: ErrNotOwner}
	case r.ErrorCode != "":
		return Reply{Err: &visit.Error{Code: visit.Code(r.ErrorCode), Detail: r.ErrorDetail}}
	}
	return Reply{Result: responseOneof.get(r)}
}
