package nodeserver

import (
	"fmt"
	"runtime/debug"
)

// onOwnStack runs work, and returns when that has. A goroutine keeps the stack that it has once needed,
// and each node has one that waits here. Signatures and envelopes need twice the stack that waiting does.
func onOwnStack(work func()) {
	var fault any
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				fault = fmt.Sprintf("%v\n\n%s", cause, debug.Stack())
			}
		}()
		work()
	}()
	<-done
	if fault != nil {
		panic(fault) // where net/http ends this request alone
	}
}
