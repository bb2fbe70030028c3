package cli

// WithDropIns returns the end of a sentence about a config, such as ", with 2 drop-ins".
func WithDropIns(count int) string {
	if count == 0 {
		return ""
	}
	return ", with " + Count(count, "drop-in")
}
