//go:build bench

package bench

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"postern/internal/test/testfleet"
)

// mostRuns is how often a quick trial is run.
const mostRuns = 5

// trial is one row of the matrix. Its functions are given the number of the run, and only work is timed.
type trial struct {
	before, work, after func(run int)
	// once is for what cannot be repeated.
	once bool
}

func (s *scene) time(row string, trial trial) {
	s.t.Helper()
	var result cell
	for run, started := 0, time.Now(); run < mostRuns; run++ {
		if trial.before != nil {
			trial.before(run)
		}
		spent := s.spent()
		result.took = append(result.took, timed(func() { trial.work(run) }))
		result.cpu = append(result.cpu, s.spent()-spent)
		if trial.after != nil {
			trial.after(run)
		}
		// What is slow varies less, and would make the matrix take an hour.
		if total := time.Since(started); trial.once || run == 0 && total > 2*time.Second || run == 2 && total > time.Second/2 {
			break
		}
	}
	s.column.put(row, result)
}

// spent is the CPU time of the scene's processes, running or ended.
func (s *scene) spent() time.Duration {
	var ended syscall.Rusage
	testfleet.Must(s.t, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &ended))
	total := time.Duration(ended.Utime.Nano() + ended.Stime.Nano())
	for _, process := range s.daemons {
		if !process.Exited() {
			total += cpu(s.t, process.PID())
		}
	}
	return total
}

// command is a trial of a command line, which must end with exit and say want.
type command struct {
	// note follows the line in the row's name.
	note string
	// stdin and want may hold the scene's $WORDS, as the line may.
	stdin, want string
	exit        int
	// local is for a command that runs on the hub's own machine.
	local bool
	env   []string

	before func(run int)
	// until is timed with the command, and waits for what that has begun.
	until func()
	after func(stdout string)
	once  bool
}

// run times a line of `postern`, or of `postern-node` with the config at $NODE_CONFIG.
func (s *scene) run(line string, c command) {
	s.t.Helper()
	row := "`" + strings.ReplaceAll(line, "$", "") + "`"
	if c.note != "" {
		row += ": " + c.note
	}
	env := s.operator
	if c.local {
		env = s.onTheHub()
	}
	var args []string
	var stdin string
	var result testfleet.Result
	s.time(row, trial{
		once: c.once,
		before: func(run int) {
			if c.before != nil {
				c.before(run)
			}
			if args, stdin = strings.Fields(s.expand(line)), s.expand(c.stdin); args[0] == "postern-node" {
				args = slices.Insert(args, 1, "--config", s.words["NODE_CONFIG"])
			}
		},
		work: func(int) {
			if result = testfleet.Command(s.t, slices.Concat(env, c.env), stdin, args[0], args[1:]...); c.until != nil {
				c.until()
			}
		},
		after: func(int) {
			said, want := result.Stdout+result.Stderr, s.expand(c.want)
			if result.Code != c.exit || !strings.Contains(said, want) {
				s.t.Errorf("%s: want exit %d and %.100q, got exit %d\n%.2000s", row, c.exit, want, result.Code, said)
			} else if c.after != nil {
				c.after(result.Stdout)
			}
		},
	})
}

func (s *scene) expand(text string) string {
	return os.Expand(text, func(word string) string {
		meaning, known := s.words[word]
		if !known {
			s.t.Fatalf("$%s has no meaning", word)
		}
		return meaning
	})
}
