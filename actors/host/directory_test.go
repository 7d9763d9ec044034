package host

import (
	"math/rand/v2"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
)

type (
	inertContext struct{ actor.Context }
	inertActor   struct{ Actor }
)

func (inertContext) Self() *actor.PID { return nil }
func (inertActor) Bytes() int         { return 0 }

func TestDirectoryAgreesWithAMapAsItGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	var d directory
	want := map[Key]*activation{}
	for step := range 60_000 {
		key, isFilling := Key{byte(random.IntN(256)), byte(random.IntN(2))}, step/10_000%2 == 0
		a := d.find(key)
		if a != want[key] {
			t.Fatalf("step %d: found %p, want %p", step, a, want[key])
		}
		switch {
		case a == nil && isFilling:
			want[key] = &activation{key: key, actor: inertActor{}}
			d.add(want[key], inertContext{})
		case a != nil && (!isFilling || random.IntN(3) == 0):
			delete(want, key)
			d.remove(a)
		}
		if step%100 == 0 && len(d.all()) != len(want) {
			t.Fatalf("step %d: it lists %d, want %d", step, len(d.all()), len(want))
		}
	}
	if len(want) > 0 || len(d.slots) > minSlots {
		t.Errorf("%d slots are left for %d activations", len(d.slots), len(want))
	}
}
