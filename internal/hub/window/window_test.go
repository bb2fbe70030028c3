package window

import (
	"strings"
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	// 2027-01-04 is a Monday. Berlin's clocks skip 02:00 to 03:00 on 2027-03-28, and repeat that hour on 2027-10-31.
	for _, c := range []struct{ window, from, want string }{
		{"02:00-04:00", "2027-01-04T01:00", "2027-01-04T02:00"},
		{"02:00-04:00", "2027-01-04T03:59", "2027-01-04T03:59"},
		{"02:00-04:00", "2027-01-04T04:00", "2027-01-05T02:00"},
		{"sat, Sunday", "2027-01-04T12:00", "2027-01-09T00:00"},
		{"Fri-Mon", "2027-01-04T23:59", "2027-01-04T23:59"},
		{"Fri-Mon", "2027-01-05T00:00", "2027-01-08T00:00"},
		{"Fri 22:00-2:00", "2027-01-09T01:00", "2027-01-09T01:00"},
		{"Fri 22:00-2:00", "2027-01-08T01:00", "2027-01-08T22:00"},
		{"Mon 00:00-24:00 Asia/Tokyo", "2027-01-04T15:00", "2027-01-10T15:00"},
		{"Mon-Fri 09:00-17:00 Europe/Berlin", "2027-07-03T12:00", "2027-07-05T07:00"},
		{"Sun 02:00-03:00 Europe/Berlin", "2027-03-27T12:00", "2027-03-28T01:00"},
		{"Sun Europe/Berlin", "2027-10-31T22:30", "2027-10-31T22:30"},
	} {
		const layout = "2006-01-02T15:04"
		w, err := Parse(c.window)
		from, _ := time.Parse(layout, c.from)
		if got := w.Next(from).Format(layout); err != nil || got != c.want {
			t.Errorf("%q from %s: got %s, %v, want %s", c.window, c.from, got, err, c.want)
		}
	}
}

func TestErrorsNameTheWord(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "write days, hours and a time zone",
		"weekdays":                `"weekdays" is not a day`,
		"Mon,":                    `"" is not a day`,
		"2-4":                     `"2-4" is not a range of hours`,
		"25:00-26:00":             "is not a range of hours",
		"02:00-02:00":             "starts and ends at the same time",
		"Mon Berlin":              `"Berlin" is not a time zone`,
		"Mon Local":               `"Local" is not a time zone`,
		"Mon 02:00-03:00 UTC now": "write days, hours and a time zone",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
