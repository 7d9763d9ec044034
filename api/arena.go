package api

// arena hands out zero values that last until reset.
type arena[T any] struct{ items []T }

func (a *arena[T]) new() *T {
	if len(a.items) == cap(a.items) {
		a.items = make([]T, 0, 2*len(a.items)+1) // those handed out so far stay where they are
	}
	a.items = a.items[:len(a.items)+1]
	return &a.items[len(a.items)-1]
}

func (a *arena[T]) reset() {
	clear(a.items)
	a.items = a.items[:0]
}
