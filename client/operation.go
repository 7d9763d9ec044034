package client

import (
	"context"
	"encoding/json"
)

// operation is a request and the way to read its answer. A Client runs it at once, and a Batch keeps it for later.
type operation[T any] struct {
	request
	decode func(body []byte) (T, error)
}

// expect is the operation whose answer is a T in JSON.
func expect[T any](r request) operation[T] {
	return convert(r, func(answer T) T { return answer })
}

// convert is the operation whose JSON answer is turned into a T.
func convert[Answer, T any](r request, result func(Answer) T) operation[T] {
	return operation[T]{r, func(body []byte) (T, error) {
		var answer Answer
		err := decode(body, &answer)
		return result(answer), err
	}}
}

func decode(body []byte, answer any) error {
	if err := json.Unmarshal(body, answer); err != nil {
		return unexpected("the answer is not the JSON that was expected", err)
	}
	return nil
}

func (o operation[T]) run(ctx context.Context, c *Client) (T, error) {
	body, err := c.call(ctx, o.request)
	if err != nil {
		return *new(T), err
	}
	return o.decode(body)
}

// change runs a request whose answer has no body.
func (c *Client) change(ctx context.Context, r request) error {
	_, err := c.call(ctx, r)
	return err
}

// call sends a request, with retries. Each attempt may share a batch with other calls.
func (c *Client) call(ctx context.Context, r request) (body []byte, err error) {
	if r.invalid != nil {
		return nil, r.invalid
	}
	send := c.sendAlone
	if c.batcher != nil && !r.alone {
		send = c.batcher.send
	}
	err = c.retry.run(ctx, r.effect, func() (err error) {
		body, err = send(ctx, r)
		return err
	})
	return body, err
}
