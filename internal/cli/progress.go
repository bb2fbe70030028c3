package cli

import (
	"fmt"
	"os"
	"sync"
	"time"
)

// Working runs work. If that takes long and a person is watching, a line on
// stderr counts the seconds until it ends. work must not print meanwhile.
func Working(what string, work func() error) error {
	if !IsTerminal(os.Stderr) {
		return work()
	}
	done := make(chan struct{})
	var shown sync.WaitGroup
	defer shown.Wait()
	defer close(done)
	shown.Go(func() {
		for seconds := 0; ; seconds++ {
			select {
			case <-time.After(time.Second):
				fmt.Fprintf(os.Stderr, "\r%s... %ds", what, seconds+1)
			case <-done:
				if seconds > 0 {
					fmt.Fprint(os.Stderr, "\r\x1b[K")
				}
				return
			}
		}
	})
	return work()
}
