package cli

import (
	"fmt"
	"os"
	"strings"
)

// Agree asks a question at the terminal. Only a yes is one.
func Agree(question string) bool {
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	var answer string
	_, _ = fmt.Scanln(&answer) // an empty line is a no
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}
