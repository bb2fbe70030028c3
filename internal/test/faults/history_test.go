package faults

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// writeOutcome is what a caller was told of a write.
type writeOutcome int

const (
	acknowledged writeOutcome = iota
	refused
	unknown
)

// operation is a write to a secret, or a read that was answered. No two writes have the same value,
// and 0 is that of a secret which is not set. Times count from any one moment.
type operation struct {
	name           string
	write          bool
	value          int
	outcome        writeOutcome
	called, answer time.Duration
	hub            string
}

func (op operation) String() string {
	verb := "read"
	if op.write {
		verb = [...]string{acknowledged: "wrote", refused: "was refused", unknown: "may have written"}[op.outcome]
	}
	return fmt.Sprintf("%.3f to %.3f s: %s %s %d", op.called.Seconds(), op.answer.Seconds(), op.hub, verb, op.value)
}

var oneSecret = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, _ any) (bool, any) {
		op := input.(operation)
		return op.write || op.value == state, op.value
	},
}

// checkHistory fails unless one hub that did each operation at one moment could have given all the answers.
func checkHistory(history []operation) error {
	byName := map[string][]operation{}
	for _, op := range history {
		byName[op.name] = append(byName[op.name], op)
	}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		events := eventsOf(byName[name])
		result, info := porcupine.CheckOperationsVerbose(oneSecret, events, 5*time.Minute)
		if result != porcupine.Ok {
			faults = append(faults, fmt.Errorf("the history of %s is %s. No order fits these:%s", name, result, firstMisfits(events, info)))
		}
	}
	return errors.Join(faults...)
}

// eventsOf leaves a write open for ever if its outcome is unknown. If nobody has read such a
// write, it fits at the very end, so it is left out: each one would double the search.
func eventsOf(ops []operation) (events []porcupine.Operation) {
	read := map[int]bool{}
	for _, op := range ops {
		read[op.value] = read[op.value] || !op.write
	}
	for _, op := range ops {
		event := porcupine.Operation{Input: op, Call: int64(op.called), Return: int64(op.answer)}
		if op.outcome == unknown {
			event.Return = math.MaxInt64
		}
		if op.outcome == acknowledged || op.outcome == unknown && read[op.value] {
			events = append(events, event)
		}
	}
	return events
}

// firstMisfits lists the end of the longest order that was found, and what it could not go on with.
func firstMisfits(events []porcupine.Operation, info porcupine.LinearizationInfo) (text string) {
	var longest []int
	for _, order := range slices.Concat(info.PartialLinearizations()...) {
		if len(order) > len(longest) {
			longest = order
		}
	}
	for _, i := range longest[max(0, len(longest)-4):] {
		text += fmt.Sprint("\n  fits: ", events[i].Input)
	}
	left := 8
	for i, event := range events {
		if left > 0 && !slices.Contains(longest, i) {
			text += fmt.Sprint("\n  left: ", event.Input)
			left--
		}
	}
	return text
}

func TestHistoryCheckFindsEachKindOfFault(t *testing.T) {
	write := func(value int, result writeOutcome) operation {
		return operation{write: true, value: value, outcome: result}
	}
	read := func(value int) operation { return operation{value: value} }
	for name, c := range map[string]struct {
		inTurn []operation
		sound  bool
	}{
		"reads follow writes":              {[]operation{read(0), write(1, acknowledged), read(1), write(2, refused), read(1)}, true},
		"an unknown write never lands":     {[]operation{write(1, acknowledged), write(2, unknown), read(1)}, true},
		"an unknown write lands late":      {[]operation{write(1, unknown), write(2, acknowledged), read(2), read(1)}, true},
		"an acknowledged write is lost":    {[]operation{write(1, acknowledged), read(0)}, false},
		"a read is stale":                  {[]operation{write(1, acknowledged), write(2, acknowledged), read(1), read(2)}, false},
		"a refused write lands":            {[]operation{write(1, refused), read(1)}, false},
		"an unknown write lands twice":     {[]operation{write(1, unknown), read(1), write(2, acknowledged), read(1)}, false},
		"an unknown write is read and not": {[]operation{write(1, acknowledged), write(2, unknown), read(2), read(1)}, false},
	} {
		for i := range c.inTurn {
			c.inTurn[i].called, c.inTurn[i].answer = time.Duration(2*i), time.Duration(2*i+1)
		}
		if err := checkHistory(c.inTurn); (err == nil) != c.sound {
			t.Errorf("%s: %v", name, err)
		}
	}
}
