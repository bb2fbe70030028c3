package tomlfile

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"time"
)

// Duration is a length of time written as [ParseDuration] reads it.
type Duration time.Duration

var (
	errNoUnit   = errors.New(`a duration needs a unit: add s, m, h or d, as in "30s"`)
	errDuration = errors.New(`a duration is a number and a unit (ms, s, m, h or d), such as "30s", "1h30m" or "7d"`)
	errTooLong  = errors.New("a duration is at most 292 years")

	bareNumber = regexp.MustCompile(`^[0-9.]+$`)
	daysFirst  = regexp.MustCompile(`^(?:([0-9.]+)d)?([0-9.].*)?$`)
)

// ParseDuration reads what [time.ParseDuration] does, and days of 24 hours, as
// in "30d" or "1d12h". It refuses a sign and a bare number, and does not quote text.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if bareNumber.MatchString(text) {
		return 0, errNoUnit
	}
	parts := daysFirst.FindStringSubmatch(text)
	if text == "" || parts == nil {
		return 0, errDuration
	}
	daysAsHours, err := time.ParseDuration("0" + parts[1] + "h")
	if err != nil {
		return 0, errDuration
	}
	rest, err := time.ParseDuration("0" + parts[2])
	if err != nil {
		return 0, errDuration
	}
	if daysAsHours > (math.MaxInt64-rest)/24 {
		return 0, errTooLong
	}
	return 24*daysAsHours + rest, nil
}

// UnmarshalTOML implements toml.Unmarshaler.
func (d *Duration) UnmarshalTOML(value any) error {
	switch value := value.(type) {
	case string:
		parsed, err := ParseDuration(value)
		*d = Duration(parsed)
		return err
	case int64, float64:
		return errNoUnit
	default:
		return errDuration
	}
}

func (d Duration) String() string { return time.Duration(d).String() }
