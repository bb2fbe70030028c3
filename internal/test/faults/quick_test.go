//go:build !soak

package faults

const long = false

// prepareLongFaults has none to add. A clock that steps needs another build of the programs, which takes minutes.
func (*rounds) prepareLongFaults() []fault { return nil }
