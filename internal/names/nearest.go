package names

import (
	"fmt"
	"strings"
)

// Nearest returns the candidate that is most likely meant by a misspelt or shortened word, ignoring case. It
// returns false if none is close. In a tie, the first candidate wins.
func Nearest(word string, candidates []string) (string, bool) {
	if len(word) > MaxSecret {
		return "", false
	}
	word = strings.ToLower(word)
	limit := min(max(len(word)/3, 1), 3)
	best, least := "", limit+2
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		cost := limit + 2
		if most := min(limit, least-1); isWithin(word, lower, most) {
			for cost = most; isWithin(word, lower, cost-1); {
				cost--
			}
		}
		// Ranked below any typo: "restart" for "restart_units", "shell" for "sh".
		if min(len(word), len(lower)) > 1 && (strings.HasPrefix(lower, word) || strings.HasPrefix(word, lower)) {
			cost = min(cost, limit+1)
		}
		if cost < least {
			best, least = candidate, cost
		}
	}
	return best, least <= limit+1
}

// isWithin reports whether a becomes b with at most this many edits: insertions, deletions, substitutions and swaps
// of neighbours. There are at most three, so recursion is faster than a table, and allocates nothing.
func isWithin(a, b string, edits int) bool {
	if gap := len(a) - len(b); max(gap, -gap) > edits {
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return true
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return isWithin(a[1:], b[1:], edits-1) || isWithin(a[1:], b, edits-1) || isWithin(a, b[1:], edits-1) ||
		swapped && isWithin(a[2:], b[2:], edits-1)
}

// Suggest adds the nearest of the known words to err, if one is close.
func Suggest(err error, word string, known []string) error {
	if nearest, ok := Nearest(word, known); ok {
		return fmt.Errorf("%w; did you mean %s?", err, nearest)
	}
	return err
}
