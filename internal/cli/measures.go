package cli

import "fmt"

// Percent formats an uptime, which is nil if nothing was measured.
func Percent(share *float64) string {
	if share == nil {
		return "-"
	}
	if *share < 100 {
		return fmt.Sprintf("%.2f%%", min(*share, 99.99)) // a failure must not be rounded away
	}
	return "100.00%"
}

// Latency formats a time in microseconds, which is 0 if nothing was measured.
func Latency(microseconds int64) string {
	if microseconds == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f ms", float64(microseconds)/1000)
}
