package audit

import (
	"fmt"
	"strings"
)

// described is how many secrets Describe names.
const described = 8

// Describe words what a row is about, on one line.
func (e Entry) Describe() string {
	words, named := []string{strings.TrimSuffix(e.Node+"/"+e.Target, "/")}, min(len(e.Secrets), described)
	for _, s := range e.Secrets[:named] {
		if s.Version == 0 {
			words = append(words, s.Name)
		} else {
			words = append(words, fmt.Sprintf("%s:%d", s.Name, s.Version))
		}
	}
	if more := len(e.Secrets) - named + e.More; more > 0 {
		words = append(words, fmt.Sprintf("and %d more", more))
	}
	if e.Detail != "" {
		words = append(words, "("+e.Detail+")")
	}
	if e.Refused != "" {
		words = append(words, "REFUSED: "+e.Refused)
	}
	return strings.TrimSpace(strings.Join(words, " "))
}
