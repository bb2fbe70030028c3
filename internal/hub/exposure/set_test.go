package exposure

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetsAgreeWithListsOfNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() (numbers []uint64) {
		for range random.IntN(30) {
			numbers = append(numbers, random.Uint64N(40))
		}
		return numbers
	}
	for range 1000 {
		a, b := some(), some()
		union, shared := setOf(a...).union(setOf(b...)), setOf(a...).intersect(setOf(b...))
		for n := range uint64(41) {
			if inA, inB := slices.Contains(a, n), slices.Contains(b, n); union.has(n) != (inA || inB) || shared.has(n) != (inA && inB) {
				t.Fatalf("%v and %v give %v and %v", a, b, union, shared)
			}
		}
		if decoded, err := decodeSet(union.encode()); err != nil || !slices.Equal(decoded, setOf(slices.Concat(a, b)...)) {
			t.Fatalf("%v comes back as %v (%v)", union, decoded, err)
		}
	}
}
