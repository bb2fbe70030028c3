package api

// The hub holds a whole change in memory until it commits. These limits keep that under 512 MiB.
const (
	// MaxNames is the most values in a SetRequest.
	MaxNames = 100_000
	// MaxReplaced is the most names in one change that have had a value before, and the most in one rollout.
	// Each costs several times what a new name does: its older versions are written again, and a rollout keeps two.
	MaxReplaced = 12_000
	// MaxWeight limits the sum of [Weight] over one change. A name counts several times, because it is stored in
	// several keys and rows. The start of a value counts twice, because a small value shares its page with older
	// versions, which are written again.
	MaxWeight    = 64 << 20
	secretWeight = 448
	nameWeight   = 8
	valueStart   = 8 << 10
)

// Weight is what a value of this size counts towards MaxWeight.
func Weight(name string, size int) int {
	return secretWeight + nameWeight*len(name) + size + min(size, valueStart)
}

// CheckSize fails if v is too much for one change.
func (v Values) CheckSize() error {
	weight := 0
	for name, value := range v {
		weight += Weight(name, value.Len())
	}
	if parts := max((len(v)-1)/MaxNames, (weight-1)/MaxWeight) + 1; parts > 1 {
		return CodeInvalid.Errorf("these %d secrets are too much for one change: split them into %d or more", len(v), parts)
	}
	return nil
}
