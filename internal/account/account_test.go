package account

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const standIn = `#!/bin/sh
case "$*" in
"-- passwd 70001" | "-- passwd ada@corp") echo 'ada@corp:*:70001:70100:Ada:/:/bin/sh' ;;
"-- passwd 70002") echo 'root:*:70002:70100::/:' ;;
"-- passwd 70003" | "-- passwd 1000") echo '1000:*:70003:70100::/:' ;;
"-- passwd garbled") echo 'garbled' ;;
"-- group domain admins") echo 'domain admins:*:70200:ada@corp' ;;
"-- group root") echo 'root:*:70200:' ;;
"-- initgroups ada@corp") echo 'ada@corp     70200 70300' ;;
*) exit 2 ;;
esac
`

// The real getent is tested under systemd.
func TestNamesFromADirectory(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "getent"), []byte(standIn), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)

	if got, err := FindUser("ada@corp"); got != (User{70001, 70100}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, name := range []string{"no-such-user", "garbled"} {
		if got, err := FindUser(name); !errors.Is(err, ErrUnknown) {
			t.Errorf("%s is %v, %v", name, got, err)
		}
	}
	for name, want := range map[string]int{"domain admins": 70200, "root": 0, "77": 77} {
		if got, err := FindGroup(name); got != want || err != nil || IsLocalGroup(name) != (want != 70200) {
			t.Errorf("%s is %d, %v", name, got, err)
		}
	}
	if got, complete := GroupsOf("ada@corp"); !complete || !slices.Equal(got, []int{70200, 70300}) {
		t.Errorf("the groups are %v", got)
	}
	// The directory's "root" and "1000" must not pass for this machine's.
	for uid, want := range map[int]string{0: "root", 70001: "ada@corp", 70002: "70002", 70003: "70003", 70004: "70004"} {
		if got := NameOf(uid); got != want {
			t.Errorf("%d is %q, not %q", uid, got, want)
		}
	}
}

func TestADirectoryThatHangsGivesNoOldAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay, runs atomic.Int64
		d := &directory{run: func(context.Context, query) (string, error) {
			runs.Add(1)
			time.Sleep(time.Duration(delay.Load()))
			return "entry", nil
		}}
		ops := query{"group", "ops"}
		expect := func(ask func(query) (string, error), q query, want error, wait time.Duration) {
			t.Helper()
			start := time.Now()
			if entry, err := ask(q); !errors.Is(err, want) || (entry == "entry") != (want == nil) || time.Since(start) != wait {
				t.Errorf("got %q, %v after %s; want %v after %s", entry, err, time.Since(start), want, wait)
			}
		}
		expect(d.cached, ops, ErrUnknown, 0)
		expect(d.ask, ops, nil, 0)
		delay.Store(int64(20 * time.Second))
		expect(d.ask, ops, nil, 0)

		time.Sleep(foundTTL)
		d.start(ops)
		expect(d.cached, ops, nil, 0) // a call that was admitted just before carries on
		expect(d.ask, ops, ErrSlow, waitTime)
		expect(d.ask, ops, ErrSlow, 0)
		expect(d.cached, ops, ErrSlow, 0)
		expect(d.ask, query{"passwd", "ada"}, ErrSlow, shortWaitTime)
		for uid := range 2 * maxRunning {
			d.start(query{"passwd", strconv.Itoa(uid)})
		}
		if synctest.Wait(); runs.Load() != 1+maxRunning {
			t.Errorf("getent ran %d times", runs.Load())
		}

		time.Sleep(getentTimeout)
		expect(d.ask, ops, nil, 0) // the late answer
	})
}
