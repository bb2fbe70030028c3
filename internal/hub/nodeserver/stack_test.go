package nodeserver

import (
	"fmt"
	"strings"
	"testing"
)

// On a goroutine of its own, a panic that one node's beat causes would end the hub.
func TestAPanicReachesTheCallerOfOnOwnStack(t *testing.T) {
	defer func() {
		if report := fmt.Sprint(recover()); !strings.HasPrefix(report, "a bug\n") || !strings.Contains(report, "stack_test.go") {
			t.Errorf("the caller got %q", report)
		}
	}()
	onOwnStack(func() { panic("a bug") })
}
