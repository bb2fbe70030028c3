package rotate

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/wire"
)

// hooked writes only what its hook lets through.
type hooked struct {
	io.Writer
	pass func([]byte) bool
}

func (h hooked) Write(p []byte) (int, error) {
	if !h.pass(p) {
		return 0, net.ErrClosed
	}
	return h.Writer.Write(p)
}

// through returns u with a relay between its admin user and the server. The relay delivers what
// it has taken from the node even after the node has hung up, as a slow network does.
func (u turn) through(toServer, toNode func([]byte) bool) turn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			node, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", u.db.Address)
			if err != nil {
				_ = node.Close()
				continue
			}
			go func() {
				_, _ = io.Copy(hooked{server, toServer}, node)
				_ = server.(*net.TCPConn).CloseWrite()
			}()
			go func() {
				_, _ = io.Copy(hooked{node, toNode}, server)
				_, _ = node.Close(), server.Close()
			}()
		}
	}()
	u.step.Addresses = []string{listener.Addr().String()}
	return u
}

func passAll([]byte) bool { return true }

// stepsSurviveEachLostAnswer loses each of the server's answers in turn. In the long form the server dies then too.
func stepsSurviveEachLostAnswer(u turn) turn {
	kills := os.Getenv("POSTERN_EXHAUSTIVE") != ""
	var left atomic.Int32
	lossy := u.through(passAll, func([]byte) bool { return left.Add(-1) != 0 })
	cutAndRepeat := func(action wire.Action, answer int32, stays pair) (wasCut bool) {
		lossy.old, lossy.new, lossy.step.Turn = u.old, u.new, u.step.Turn
		left.Store(answer)
		result := lossy.take(action)
		if kills && result.Verdict != wire.Up {
			u.db.Restart(u)
		}
		u.works(stays)
		if action == wire.Add && result.Untouched {
			u.isRefused(u.new)
		}
		u.do(action)
		return result.Verdict != wire.Up
	}
	for answer, more := int32(1), true; more; answer++ {
		more = cutAndRepeat(wire.Add, answer, u.old)
		u.works(u.old, u.new)
		more = cutAndRepeat(wire.Discard, answer, u.old) || more
		u.isRefused(u.new)
		u.do(wire.Add)
		more = cutAndRepeat(wire.Retire, answer, u.new) || more
		u.isRefused(u.old)
		u = u.next()
		if answer > 40 || answer == 1 && !more {
			u.Fatalf("the relay does not cut as it should, at answer %d", answer)
		}
	}
	return u
}

// aStatementCannotOvertakeTheNextStep holds back the statement of an Add until the node has given up, and another candidate is on its way.
func aStatementCannotOvertakeTheNextStep(u turn) {
	ctx, giveUp := context.WithCancel(u.Context())
	defer giveUp()
	release, answered := make(chan struct{}), make(chan struct{})
	var released atomic.Bool
	noteAnswer := sync.OnceFunc(func() { close(answered) })
	slow := u.through(func(p []byte) bool {
		if bytes.Contains(p, []byte("ALTER ")) || bytes.Contains(p, []byte("SETUSER")) {
			giveUp()
			<-release
			released.Store(true)
		}
		return true
	}, func([]byte) bool {
		if released.Load() {
			noteAnswer()
		}
		return true
	})
	slow.ctx = ctx
	if result := slow.take(wire.Add); result.Verdict == wire.Up {
		u.Fatal("the statement was not held back")
	}

	time.AfterFunc(300*time.Millisecond, func() { close(release) })
	u.do(wire.Discard)
	u.new.password += "-2"
	u.do(wire.Add)
	<-release
	select {
	case <-answered:
	case <-time.After(time.Second): // a pooler may drop a statement whose client has gone
	}
	u.works(u.old, u.new)
}
