// Package window is some hours on some days of the week, such as "Mon-Fri 02:00-04:00 Europe/Berlin".
package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a config must mean the same on every hub, also on one with no zone files
)

// Window is always open if it is zero.
type Window struct {
	text string
	// days are those on which it opens. It may close on the next.
	days         [7]bool
	opens, lasts time.Duration
	zone         *time.Location
}

const day = 24 * time.Hour

var errForm = errors.New(`write days, hours and a time zone, such as "Mon-Fri 02:00-04:00 Europe/Berlin"`)

// Parse takes days, hours or both, and then a zone if that is not UTC.
func Parse(text string) (Window, error) {
	words := strings.Fields(strings.ReplaceAll(text, ", ", ","))
	w := Window{text: strings.Join(words, " "), days: [7]bool{true, true, true, true, true, true, true}, lasts: day, zone: time.UTC}
	given := len(words)
	if len(words) > 0 && !startsWithDigit(words[0]) {
		if err := w.parseDays(words[0]); err != nil {
			return Window{}, err
		}
		words = words[1:]
	}
	if len(words) > 0 && startsWithDigit(words[0]) {
		if err := w.parseHours(words[0]); err != nil {
			return Window{}, err
		}
		words = words[1:]
	}
	switch {
	case given == 0 || len(words) > 1:
		return Window{}, errForm
	case len(words) == 0:
		return w, nil
	}
	zone, err := time.LoadLocation(words[0])
	if err != nil || zone == time.Local {
		return Window{}, fmt.Errorf("%q is not a time zone: write one such as Europe/Berlin or UTC", words[0])
	}
	w.zone = zone
	return w, nil
}

func startsWithDigit(word string) bool { return word[0] >= '0' && word[0] <= '9' }

func (w *Window) parseDays(text string) error {
	w.days = [7]bool{}
	for span := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		from, to := weekday(first), weekday(last)
		if from < 0 || to < 0 {
			return fmt.Errorf("%q is not a day of the week: %w", span, errForm)
		}
		for ; from != to; from = (from + 1) % 7 {
			w.days[from] = true
		}
		w.days[to] = true
	}
	return nil
}

// weekday is -1 for a word that is none.
func weekday(word string) int {
	return slices.IndexFunc([]time.Weekday{0, 1, 2, 3, 4, 5, 6}, func(d time.Weekday) bool {
		return strings.EqualFold(word, d.String()) || strings.EqualFold(word, d.String()[:3])
	})
}

func (w *Window) parseHours(text string) error {
	first, last, _ := strings.Cut(text, "-")
	if last == "24:00" {
		last = "00:00"
	}
	opens, opensErr := time.Parse("15:04", first)
	closes, closesErr := time.Parse("15:04", last)
	switch {
	case opensErr != nil || closesErr != nil:
		return fmt.Errorf("%q is not a range of hours: %w", text, errForm)
	case opens.Equal(closes) && !strings.HasSuffix(text, "24:00"):
		return fmt.Errorf("%q starts and ends at the same time", text)
	}
	w.opens = opens.Sub(opens.Truncate(day))
	if w.lasts = closes.Sub(opens); w.lasts <= 0 {
		w.lasts += day
	}
	return nil
}

// UnmarshalTOML takes what Parse does.
func (w *Window) UnmarshalTOML(value any) (err error) {
	text, _ := value.(string)
	*w, err = Parse(text)
	return err
}

// String is empty for the zero Window.
func (w Window) String() string { return w.text }

// Next is the first moment from t on at which the window is open.
func (w Window) Next(t time.Time) time.Time {
	if w.zone == nil {
		return t
	}
	year, month, today := t.In(w.zone).Date()
	for date := today - 1; ; date++ {
		at := func(d time.Duration) time.Time {
			return time.Date(year, month, date, 0, int(d.Minutes()), 0, 0, w.zone)
		}
		if !w.days[at(day/2).Weekday()] {
			continue
		}
		opens, closes := at(w.opens), at(w.opens+w.lasts)
		if !closes.After(opens) { // summer time has skipped these hours
			closes = opens.Add(w.lasts)
		}
		if t.Before(opens) {
			return opens.UTC()
		}
		if t.Before(closes) {
			return t
		}
	}
}
