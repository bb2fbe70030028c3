package checks

// Recall adds the history to a Summary from List. Unlike Show it copies one
// series, however many nodes the check runs on.
func (b *Board) Recall(summary Summary) Series {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := ""
	if summary.Each {
		key = summary.Node
	}
	if c := b.checks[summary.Name]; c != nil && c.series[key] != nil {
		return Series{summary, c.series[key].clone()}
	}
	return Series{Summary: summary}
}

func (h History) clone() History {
	return History{append([]Sample{}, h.Samples...), append([]Result{}, h.Changes...), append([]Tally{}, h.Hours...), append([]Tally{}, h.Days...)}
}
