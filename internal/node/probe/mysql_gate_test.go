package probe

import (
	"fmt"
	"runtime"
	"testing"

	"postern/internal/wire"
)

func TestMySQLSessionAllocatesNoColumnsOnTheServersWord(t *testing.T) {
	const welcome, moreResults = "\x00\x00\x00\x02\x00\x00\x00", "\x00\x00\x00\x0a\x00\x00\x00"
	for _, answer := range []string{
		mysqlPacket(1, "\xfd\xff\xff\xff"),
		mysqlPacket(1, "\xfe\x00\x00\x00\x01\x00\x00\x00\x00"),
		mysqlPacket(1, moreResults) + mysqlPacket(2, "\xfd\xff\xff\xff"),
	} {
		p := rule(wire.MySQL, saying(t, mysqlGreeting+turn+mysqlPacket(2, welcome)+turn+answer+"\xff\xff\xff\x00"))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := new(Guard).Do(t.Context(), p, login("app", password), allowing(t, p.Address), func(s Session) error {
			_, err := s.Ask("SELECT VERSION()")
			return err
		})
		runtime.ReadMemStats(&after)
		expect(t, got, wire.Down, "protocol")
		if used := after.TotalAlloc - before.TotalAlloc; used > 20<<20 {
			t.Errorf("saying %q: allocated %d bytes", answer, used)
		}
	}
}

// proveGate has a real server send a long value, and then one whose length reads like too many columns.
func proveGate(t *testing.T, p wire.Probe, c Credential) {
	t.Helper()
	for length, want := range map[int]wire.Verdict{60_000: wire.Up, 70_000: wire.Down} {
		got := new(Guard).Do(t.Context(), p, c, allowing(t, p.Address), func(s Session) error {
			rows, err := s.Ask(fmt.Sprintf("SELECT REPEAT('x', %d)", length))
			if err == nil && len(rows[0][0]) != length {
				return Failure("got %d bytes", len(rows[0][0]))
			}
			return err
		})
		expect(t, got, want, "")
	}
}
