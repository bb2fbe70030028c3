package probe

import (
	"bufio"
	"fmt"
	"strings"
	"testing"
)

func TestRedisRepliesAreReadWithinBounds(t *testing.T) {
	for reply, want := range map[string]string{
		"+OK\r\n": `[["OK"]]`,
		"$-1\r\n": `[]`,
		"*2\r\n$4\r\na\r\nb\r\n*2\r\n:1\r\n*1\r\n+c\r\n": `[["a\r\nb"] ["1" "c"]]`,
		"-ERR the password is hunter2\r\n":               errServer.reason,
		"$99999999999\r\n":                               errProtocol.reason,
		"*99999999999\r\n":                               errProtocol.reason,
		strings.Repeat("*1\r\n", 100):                    errProtocol.reason,
		"\n":                                             errProtocol.reason,
		"$5\r\nab":                                       "unexpected EOF",
	} {
		rows, err := redisSession{from: bufio.NewReader(strings.NewReader(reply))}.read(8)
		got := fmt.Sprintf("%q", rows)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %s, not %s", reply, got, want)
		}
	}
}
