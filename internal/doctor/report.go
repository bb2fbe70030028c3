// Package doctor has the tests that `postern doctor` and `postern-node doctor` share, and the report that they
// fill. No test changes anything.
package doctor

import (
	"fmt"
	"strings"

	"postern/internal/cli"
)

// Verdict is how a test ended.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Problem Verdict = "problem"
	Skipped Verdict = "skipped"
	Unknown Verdict = "unknown"
)

// Finding is one test's result.
type Finding struct {
	Subject string  `json:"subject"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail,omitempty"`
	Fix     string  `json:"fix,omitempty"`
}

// Report is findings, in the order in which they were made.
type Report []Finding

// Check records that subject is OK if err is nil. Otherwise it records the problem and its fix.
func (r *Report) Check(subject string, err error, fix string) (ok bool) {
	if err == nil {
		*r = append(*r, Finding{Subject: subject, Verdict: OK})
	} else {
		*r = append(*r, Finding{subject, Problem, err.Error(), fix})
	}
	return err == nil
}

// Skip records that subject could not be examined.
func (r *Report) Skip(subject, why string) {
	*r = append(*r, Finding{Subject: subject, Verdict: Skipped, Detail: why})
}

// Doubt records that subject was examined, and the result is uncertain.
func (r *Report) Doubt(subject, why string) {
	*r = append(*r, Finding{Subject: subject, Verdict: Unknown, Detail: why})
}

// Print prints the report, and returns an error if it holds a problem.
func (r Report) Print(asJSON bool) error {
	var text strings.Builder
	problems := 0
	for _, f := range r {
		fmt.Fprintf(&text, "%-8s %s\n", f.Verdict, indent(strings.TrimSuffix(f.Subject+": "+f.Detail, ": ")))
		if f.Verdict == Problem {
			problems++
			fmt.Fprintf(&text, "    fix: %s\n", indent(f.Fix))
		}
	}
	var err error
	if asJSON {
		err = cli.JSON(r)
	} else {
		_, err = fmt.Print(cli.Text(text.String()))
	}
	if err == nil && problems > 0 {
		err = fmt.Errorf("found %s", cli.Count(problems, "problem"))
	}
	return err
}

func indent(text string) string {
	return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n         ")
}
