package envfile

import "fmt"

// Linux refuses to start a process whose environment is over these limits.
const (
	// maxVariable is MAX_ARG_STRLEN with 4 KiB pages. It counts KEY=value and a NUL.
	maxVariable = 128 << 10
	// maxEnvironment is a quarter of the default 8 MiB stack, less room for the
	// command line and the variables that the reader adds.
	maxEnvironment = 2<<20 - 32<<10
	// pointerSize is what each variable costs besides its text.
	pointerSize = 8
)

// environment adds up what a file's variables will take in a new process.
type environment struct {
	dialect Dialect
	size    int
}

func (e *environment) add(key string, value []byte) error {
	if e.dialect == Shell { // a shell passes on only what is exported
		return nil
	}
	size := len(key) + len("=") + len(value) + len("\x00")
	if size > maxVariable {
		return fmt.Errorf("the %s format cannot hold a KEY=value of 128 KiB or more, "+
			"with which no process can start", e.dialect)
	}
	e.size += size + pointerSize
	if e.size > maxEnvironment {
		return fmt.Errorf("the %s format cannot hold more than 2,016 KiB of variables, "+
			"as a process's environment is limited", e.dialect)
	}
	return nil
}
