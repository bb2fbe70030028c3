package durable

import (
	"bytes"
	"errors"
	"math/rand"
	"os"
	"path/filepath"
	"testing"
	"testing/quick"
)

func encodeHalf(generation uint64, record []byte) []byte {
	return append(headerOf(generation, record), record...)
}

func TestEveryFlippedBitSpoilsAHalf(t *testing.T) {
	half := encodeHalf(7, []byte("a record"))
	for bit := range 8 * len(half) {
		flipped := append(bytes.Clone(half), make([]byte, 300)...)
		flipped[bit/8] ^= 1 << (bit % 8)
		if generation, record := decodeHalf(flipped); generation != 0 {
			t.Errorf("with bit %d flipped it reads %q", bit, record)
		}
	}
}

func TestHalfRoundTripsWhateverFollowsIt(t *testing.T) {
	roundTrips := func(generation uint64, record, padding []byte) bool {
		gotGeneration, got := decodeHalf(append(encodeHalf(generation, record), padding...))
		return gotGeneration == generation && bytes.Equal(got, record)
	}
	if err := quick.Check(roundTrips, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func FuzzOpenSlot(f *testing.F) {
	odd, even := encodeHalf(1, []byte("odd")), encodeHalf(2, []byte("even"))
	f.Add(even, odd, uint16(2*slotBlock))
	f.Add(odd, even, uint16(2*slotBlock))
	f.Add(even, odd, uint16(slotBlock))
	f.Add(even[:20], []byte(nil), uint16(2*slotBlock))
	f.Add([]byte(nil), []byte(nil), uint16(0))
	dir, err := OpenState(OS{}, filepath.Join(f.TempDir(), "state"))
	if err != nil {
		f.Fatal(err)
	}
	defer dir.Close()
	f.Fuzz(func(t *testing.T, first, second []byte, size uint16) {
		data := make([]byte, size)
		copy(data[:size/2], first)
		copy(data[size/2:], second)
		if err := os.WriteFile(dir.Path("slot"), data, 0o600); err != nil {
			t.Fatal(err)
		}
		slot, record, err := dir.OpenSlot("slot")
		if errors.Is(err, ErrDamaged) {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		defer slot.Close()
		if !bytes.HasPrefix(data[int(slot.generation%2)*len(data)/2:], encodeHalf(slot.generation, record)) {
			t.Errorf("read %q, which is not in its half", record)
		}
	})
}
