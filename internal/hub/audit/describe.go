package audit

import (
	"fmt"
	"strings"
)

// Describe words what a row is about, on one line.
func (r Row) Describe() string {
	const most = 8
	words := []string{strings.TrimSuffix(r.Node+"/"+r.Target, "/")}
	for _, s := range r.Secrets[:min(len(r.Secrets), most)] {
		if s.Version == 0 {
			words = append(words, s.Name)
		} else {
			words = append(words, fmt.Sprintf("%s:%d", s.Name, s.Version))
		}
	}
	if len(r.Secrets) > most {
		words = append(words, fmt.Sprintf("and %d more", len(r.Secrets)-most))
	}
	if r.Detail != "" {
		words = append(words, "("+r.Detail+")")
	}
	if r.Refused != "" {
		words = append(words, "REFUSED: "+r.Refused)
	}
	return strings.TrimSpace(strings.Join(words, " "))
}
