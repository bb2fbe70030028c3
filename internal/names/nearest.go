package names

import (
	"fmt"
	"strings"
)

// Nearest returns the candidate that word most likely misspells or cuts short,
// ignoring case, and false when none is close. The first of equals wins.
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
		if gap := len(lower) - len(word); max(gap, -gap) <= limit {
			if d := distance(word, lower); d <= limit {
				cost = d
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

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b.
func distance(a, b string) int {
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, above, row = above, row, older
		row[0] = i + 1
		for j := range len(b) {
			cost := above[j]
			if a[i] != b[j] {
				cost = 1 + min(above[j], above[j+1], row[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				cost = min(cost, older[j-1]+1)
			}
			row[j+1] = cost
		}
	}
	return row[len(b)]
}

// Suggest adds the nearest of the known words to err, if one is close.
func Suggest(err error, word string, known []string) error {
	if nearest, ok := Nearest(word, known); ok {
		return fmt.Errorf("%w; did you mean %s?", err, nearest)
	}
	return err
}
