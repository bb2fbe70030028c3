package render

import (
	"strings"
	"text/template"
)

// run is one execution of a template.
type run struct {
	budget
	source
	out output
}

// hooks are the functions that [meter] calls. The parser is not told of them,
// so a template cannot.
func (r *run) hooks() template.FuncMap {
	return template.FuncMap{
		"_spend": func(steps int) (string, error) {
			r.endAction()
			return "", r.spend(steps)
		},
		"_end": func(value any) any {
			r.endAction()
			return value
		},
		"_push": func(depth int) (string, error) { return "", r.push(depth) },
		"_pop": func() string {
			r.pop()
			return ""
		},
		"_write":   r.writeValue,
		"_keep":    r.keep,
		"_range":   r.startRange,
		"_compare": r.compare,
	}
}

// Write takes the text between actions.
func (r *run) Write(text []byte) (int, error) {
	if err := r.admit(len(text)); err != nil {
		return 0, err
	}
	addTo(&r.out, text)
	return len(text), nil
}

// writeValue prints an action's value in place of text/template, which would
// copy it once more on the way.
func (r *run) writeValue(value any) (string, error) {
	defer r.endAction()
	text, err := r.print(value)
	if err != nil {
		return "", err
	}
	if err := r.admit(len(text)); err != nil {
		return "", err
	}
	addTo(&r.out, text)
	return "", nil
}

func (r *run) admit(size int) error {
	if r.written+size > maxOutput {
		return errTooLarge
	}
	err := r.fits(size)
	r.written += size
	return err
}

// keep counts a value that outlives its action. A folder counts for nothing,
// since [source] has it anyway.
func (r *run) keep(slot int, value any) (any, error) {
	text, isText := value.(string)
	if err := r.afford(len(text)/copiedPerStep, len(text)+bytesPerSlot); err != nil {
		return nil, err
	}
	r.store(slot, len(text))
	if isText {
		// A short slice of a long text would keep all of it in memory.
		return strings.Clone(text), nil
	}
	return value, nil
}

// startRange refuses text itself, because text/template would copy it into its error.
func (r *run) startRange(value any) (any, error) {
	switch value := value.(type) {
	case string:
		return nil, errNotFolder
	case folder:
		return value, r.spend(len(value) * stepsPerMember)
	default:
		return value, nil
	}
}

// compare refuses a folder for the same reason.
func (r *run) compare(value any) (any, error) {
	switch value := value.(type) {
	case string:
		return value, r.spend(len(value) / copiedPerStep)
	case folder:
		return nil, safeError("a comparison of folders cannot be evaluated; compare their secrets")
	default:
		return value, nil
	}
}
