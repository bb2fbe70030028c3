package service

import (
	"context"
	"errors"
	"os/signal"
	"sync"
	"syscall"
)

// RunTasks runs tasks side by side. The first to return ends the context of the rest.
func RunTasks(ctx context.Context, tasks ...func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running sync.WaitGroup
	failures := make([]error, len(tasks))
	for i, task := range tasks {
		running.Go(func() {
			defer stop()
			failures[i] = task(ctx)
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

// IgnoreEarlyReload keeps a SIGHUP that comes before Daemon.Run from ending the process.
func IgnoreEarlyReload() { signal.Ignore(syscall.SIGHUP) }
