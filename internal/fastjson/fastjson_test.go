package fastjson

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type embedded struct {
	Flag bool `json:"flag,omitempty"`
}

type message struct {
	embedded
	Text   string            `json:"text"`
	Bytes  []byte            `json:"bytes"`
	Array  [2]byte           `json:"array"`
	Count  uint64            `json:"count,omitempty"`
	Wait   time.Duration     `json:"wait"`
	List   []string          `json:"list"`
	Labels map[string]string `json:"labels,omitempty"`
	Inner  *embedded         `json:"inner,omitzero"`
}

func TestItAgreesWithTheStandardLibrary(t *testing.T) {
	messages := rapid.Custom(func(t *rapid.T) message {
		return message{
			embedded{rapid.Bool().Draw(t, "flag")}, rapid.String().Draw(t, "text"), rapid.Make[[]byte]().Draw(t, "bytes"),
			rapid.Make[[2]byte]().Draw(t, "array"), rapid.Uint64().Draw(t, "count"), rapid.Make[time.Duration]().Draw(t, "wait"),
			rapid.Make[[]string]().Draw(t, "list"), rapid.Make[map[string]string]().Draw(t, "labels"),
			rapid.Make[*embedded]().Draw(t, "inner"),
		}
	})
	for seed := range 200 {
		var standard, fast message
		given := messages.Example(seed)
		want, wantErr := json.Marshal(given)
		got, err := Marshal(given)
		err = errors.Join(wantErr, err, json.Unmarshal(want, &standard), UnmarshalStrict(want, &fast))
		if err != nil || string(got) != string(want) || !reflect.DeepEqual(fast, standard) {
			t.Fatalf("seed %d: %s is written as %s, and read as %+v (%v)", seed, want, got, fast, err)
		}
	}
}

func TestOnlyStrictRefusesAnUnknownField(t *testing.T) {
	for _, text := range []string{`{"flags": true}`, `{"Flag": true}`, `{"inner": {"flags": true}}`} {
		lenient, strict := Unmarshal([]byte(text), new(message)), UnmarshalStrict([]byte(text), new(message))
		if lenient != nil || !errors.Is(strict, ErrUnknownField) {
			t.Errorf("%s gives %v and %v", text, lenient, strict)
		}
	}
}

func TestInputThatIsCutShortIsNoEnd(t *testing.T) {
	for rest, whole := range map[string]bool{"": true, "\n": true, `{"text": "b`: false, "{": false} {
		decoder := NewDecoder(strings.NewReader(`{"text": "a"}` + rest))
		var m message
		if found, err := decoder.Next(&m); !found || err != nil || m.Text != "a" {
			t.Fatalf("the first value is %+v (%v)", m, err)
		}
		if found, err := decoder.Next(&m); found || (err == nil) != whole {
			t.Errorf("%q gives %v, %v", rest, found, err)
		}
	}
}
