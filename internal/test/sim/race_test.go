//go:build race

package sim

// The race detector makes each step many times slower.
func init() { defaultSteps, underRaceDetector = 1_000, true }
