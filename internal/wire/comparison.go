package wire

import "strings"

// Comparison is how the values that a target has written differ from those in a note. A
// restored hub asks for it, since it has no record of a file that is newer than its backup.
type Comparison struct {
	// Each has one letter for each name in the note, in the same order.
	Each string `json:"each"`
	// Others is the names that only the target has, with spaces between them.
	Others string `json:"others,omitempty"`
}

// The letters of a Comparison.
const (
	SameValue  = 's'
	OtherValue = 'd'
	NoValue    = 'n'
)

// Fits reports whether c is within the limits of a beat.
func (c Comparison) Fits() bool {
	const maxOthers = 4096 // bytes
	letters := string([]byte{SameValue, OtherValue, NoValue})
	return len(c.Each) <= MaxTargetValues && len(c.Others) <= maxOthers && strings.Trim(c.Each, letters) == ""
}
