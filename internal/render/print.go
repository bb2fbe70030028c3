package render

import (
	"fmt"
	"strings"
)

// The print functions are fmt's, which cannot be stopped half way. So each first
// pays for the most that it could write.

// fmtCopies is how often fmt holds a result: in its buffer, in the smaller one
// that it outgrew, and as a string.
const fmtCopies = 3

func (r *run) print(args ...any) (string, error) {
	if len(args) == 1 {
		if text, ok := args[0].(string); ok {
			return text, nil
		}
	}
	return r.printWith(fmt.Sprint, args)
}

func (r *run) println(args ...any) (string, error) { return r.printWith(fmt.Sprintln, args) }

func (r *run) printWith(sprint func(...any) string, args []any) (string, error) {
	all, _ := measureAll(args)
	if err := r.afford(all.steps+all.size/copiedPerStep, fmtCopies*all.size); err != nil {
		return "", err
	}
	return r.result(sprint(args...)), nil
}

func (r *run) printf(format string, args ...any) (string, error) {
	all, most := measureAll(args)
	verbs := readVerbs(format, most.number)
	size, steps := int64(all.size), int64(all.steps)
	if verbs.indexed { // each verb may print the largest argument again
		size += verbs.count * int64(most.size)
		steps += verbs.count * int64(most.steps)
	}
	if verbs.escapes {
		size *= int64(len("0x00 "))
	}
	const complaint = int64(len("%!s(BADWIDTH)%!(BADPREC)%!s(MISSING)"))
	size += int64(len(format)) + verbs.count*complaint + min(verbs.padding, maxMemory)*int64(most.parts)
	steps += int64(len(format))/scannedPerStep + verbs.count + size/copiedPerStep
	if err := r.afford(int(min(steps, maxSteps)), fmtCopies*int(min(size, maxMemory))); err != nil {
		return "", err
	}
	text := r.result(fmt.Sprintf(format, args...))
	if verbs.escapes || verbs.padding > 0 {
		return text, r.spend(len(text) / scannedPerStep)
	}
	return text, nil
}

// extent is the most that printing a value can take, without padding or escapes.
type extent struct {
	size   int
	steps  int
	parts  int // that are each padded to the width
	number int // as a width
}

// maxWidth is more than any width or precision that fmt takes.
const maxWidth = 1 << 24

func measure(value any) extent {
	const label = len("%!d(string=), ") // around a value that does not suit its verb
	switch value := value.(type) {
	case string:
		return extent{size: len(value) + label, parts: 1}
	case folder:
		e := extent{size: 3 * label, steps: 2 * stepsPerMember * len(value), parts: 2 * len(value)}
		for key, text := range value {
			e.size += len(key) + len(text) + 2*label
		}
		return e
	case int:
		return extent{size: 24 + label, parts: 1, number: min(max(value, -value, 0), maxWidth)}
	case float64, complex128:
		return extent{size: 700, steps: 200, parts: 2} // %f writes 1e308 in full, and slowly
	default:
		return extent{size: 2 * label, parts: 1}
	}
}

// measureAll returns the sum and the maximum. The sum stops growing once it is too large.
func measureAll(args []any) (all, most extent) {
	most.parts = 1
	for _, arg := range args {
		e := measure(arg)
		all.size, all.steps = all.size+e.size, all.steps+e.steps
		most.size, most.steps = max(most.size, e.size), max(most.steps, e.steps)
		most.parts, most.number = max(most.parts, e.parts), max(most.number, e.number)
		if all.size > maxMemory {
			break
		}
	}
	return all, most
}

// verbs is what a format asks of printf.
type verbs struct {
	count   int64
	padding int64 // all widths and precisions together
	indexed bool  // as in %[1]s
	escapes bool  // as in %q and %x
}

// readVerbs takes each * in format to stand for the width star.
func readVerbs(format string, star int) verbs {
	var v verbs
	for {
		_, rest, found := strings.Cut(format, "%")
		if !found {
			return v
		}
		// A second % is read as the start of a verb too: where fmt ends a
		// faulty verb is hard to tell, and counting too much is safe.
		format = strings.TrimLeft(rest, "+-# .*[]0123456789")
		flags := rest[:len(rest)-len(format)]
		v.count++
		v.padding += widths(flags, star)
		v.indexed = v.indexed || strings.Contains(flags, "[")
		v.escapes = v.escapes || strings.Contains(flags, "#") || format != "" && strings.IndexByte("svd%", format[0]) < 0
		if strings.LastIndexByte(flags, '[') > strings.LastIndexByte(flags, ']') {
			// fmt skips to the next ], and may find a width there.
			v.padding, v.escapes = v.padding+2*maxWidth, true
		}
	}
}

// widths adds up the numbers in a verb's flags.
func widths(flags string, star int) (sum int64) {
	number := 0
	for _, c := range flags {
		if '0' <= c && c <= '9' {
			number = min(10*number+int(c-'0'), maxWidth)
			continue
		}
		sum, number = sum+int64(number), 0
		if c == '*' {
			sum += int64(star)
		}
	}
	return sum + int64(number)
}
