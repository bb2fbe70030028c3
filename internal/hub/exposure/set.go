package exposure

import (
	"encoding/binary"
	"errors"
	"slices"
)

// set is some holders' numbers, as sorted runs that do not touch. Nodes are numbered
// as they are first sent something, so a whole fleet is a few runs. It is never changed.
type set []run

// run is the numbers from first up to end, which is not one of them.
type run struct{ first, end uint64 }

// with adds a run that begins at or after the last one. Only a set that is being made may be given.
func (s set) with(r run) set {
	if last := len(s) - 1; last >= 0 && r.first <= s[last].end {
		s[last].end = max(s[last].end, r.end)
		return s
	}
	return append(s, r)
}

func setOf(numbers ...uint64) (s set) {
	for _, number := range slices.Sorted(slices.Values(numbers)) {
		s = s.with(run{number, number + 1})
	}
	return s
}

func (s set) union(other set) (both set) {
	if len(s) == 0 {
		return other
	}
	if len(other) == 0 || slices.Equal(s, other) {
		return s
	}
	for len(s)+len(other) > 0 {
		if len(s) == 0 || len(other) > 0 && other[0].first < s[0].first {
			s, other = other, s
		}
		both, s = both.with(s[0]), s[1:]
	}
	return both
}

func (s set) intersect(other set) (shared set) {
	for len(s) > 0 && len(other) > 0 {
		if other[0].end < s[0].end {
			s, other = other, s
		}
		if first := max(s[0].first, other[0].first); first < s[0].end {
			shared = append(shared, run{first, s[0].end})
		}
		s = s[1:]
	}
	return shared
}

func (s set) has(number uint64) bool {
	_, found := slices.BinarySearchFunc(s, number, func(r run, number uint64) int {
		switch {
		case r.end <= number:
			return -1
		case r.first > number:
			return 1
		}
		return 0
	})
	return found
}

// encode gives each run's distance from the one before, and its length.
func (s set) encode() (data []byte) {
	var end uint64
	for _, r := range s {
		data, end = binary.AppendUvarint(binary.AppendUvarint(data, r.first-end), r.end-r.first), r.end
	}
	return data
}

func decodeSet(data []byte) (s set, err error) {
	var end uint64
	for len(data) > 0 {
		var gapAndLength [2]uint64
		for i := range gapAndLength {
			var size int
			if gapAndLength[i], size = binary.Uvarint(data); size <= 0 {
				return nil, errors.New("malformed holders")
			}
			data = data[size:]
		}
		first := end + gapAndLength[0]
		end = first + gapAndLength[1]
		s = append(s, run{first, end})
	}
	return s, nil
}
