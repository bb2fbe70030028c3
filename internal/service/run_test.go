package service

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"
)

func TestWatchdogGoesUnfedWhileTheLoopIsStuck(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	systemd, err := net.ListenPacket("unixgram", "notify")
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", "notify")
	t.Setenv("WATCHDOG_USEC", "30000")
	await := func(want string) {
		t.Helper()
		_ = systemd.SetDeadline(time.Now().Add(time.Minute))
		for message := make([]byte, 256); ; {
			size, _, err := systemd.ReadFrom(message)
			if err != nil {
				t.Fatalf("waiting for %q: %v", want, err)
			}
			if strings.HasPrefix(string(message[:size]), want) {
				return
			}
		}
	}

	var pulse Pulse
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go Daemon{Status: func() string { return "well" }, Pulse: &pulse}.report(ctx)
	pulse.Beat()
	await("STATUS=the main loop is stuck")
	pulse.Excuse(time.Hour)
	await("WATCHDOG=1\nSTATUS=well")
}
