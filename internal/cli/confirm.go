package cli

import (
	"fmt"
	"os"
	"strings"
)

// Confirm asks a question at the terminal, and reports whether the answer was "y" or "yes".
func Confirm(question string) bool {
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	var answer string
	_, _ = fmt.Scanln(&answer) // an empty line is a no
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}
