package wire_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"postern/internal/seal"
	"postern/internal/wire"
)

func messagesPage(t *testing.T) string {
	page, err := os.ReadFile("../../docs/protocol-messages.md")
	noError(t, err)
	return string(page)
}

func decodeStrictly[Message any](t *testing.T, text string) (message Message) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	noError(t, decoder.Decode(&message))
	return message
}

// tables has, by heading, the second cell of each row, by the names in its first cell.
type tables map[string]map[string]string

func tablesOf(page string) tables {
	found, heading := tables{}, ""
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "#") {
			heading = strings.Trim(line, "# \n")
		}
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		if found[heading] == nil {
			found[heading] = map[string]string{}
		}
		cells := strings.Split(line, "|")
		for name := range strings.SplitSeq(cells[1], ",") {
			found[heading][strings.Trim(name, "` ")] = strings.TrimSpace(cells[2])
		}
	}
	return found
}

// describe returns the page's words for a type, and adds a table for each struct in it.
func (all tables) describe(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[wire.Millis]():
		return "time"
	case reflect.TypeFor[wire.Digest](), reflect.TypeFor[wire.VerifyKey](), reflect.TypeFor[wire.SealKey]():
		return "hex"
	case reflect.TypeFor[[]byte]():
		return "base64"
	case reflect.TypeFor[netip.Prefix]():
		return "string"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return all.describe(t.Elem())
	case reflect.Slice:
		return "list of " + all.describe(t.Elem())
	case reflect.Map:
		return "map to " + all.describe(t.Elem())
	case reflect.Bool:
		return "boolean"
	case reflect.Int, reflect.Int64, reflect.Uint32, reflect.Uint64:
		return "integer"
	case reflect.Struct:
		all[t.Name()] = map[string]string{}
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
				all[t.Name()][name] = all.describe(field.Type)
			}
		}
		return "[" + t.Name() + "](#" + strings.ToLower(t.Name()) + ")"
	}
	return t.Kind().String()
}

func TestThePageHasEveryFieldWithItsTypeAndNoOther(t *testing.T) {
	listed, want := tablesOf(messagesPage(t)), tables{}
	delete(listed, "States")
	for _, message := range []any{wire.Beat{}, wire.Reply{}, wire.Enrollment{}, wire.Enrolled{}} {
		want.describe(reflect.TypeOf(message))
	}
	same(t, "the page's list of objects", slices.Sorted(maps.Keys(listed)), slices.Sorted(maps.Keys(want)))
	for name, fields := range want {
		same(t, "the page's table for "+name, listed[name], fields)
	}
}

func TestThePageHasTheStatesThatANodeMayReport(t *testing.T) {
	var want []string
	for _, state := range wire.TargetStates {
		want = append(want, string(state))
	}
	slices.Sort(want)
	same(t, "the page's list of states", slices.Sorted(maps.Keys(tablesOf(messagesPage(t))["States"])), want)
}

func TestThePageHasTheLimitsOfABeat(t *testing.T) {
	page, err := os.ReadFile("../../docs/protocol.md")
	noError(t, err)
	limits := fmt.Sprintf("%d MiB and %d,%03d commas", wire.MaxBeat>>20, wire.MaxBeatCommas/1000, wire.MaxBeatCommas%1000)
	if !strings.Contains(string(page), limits) {
		t.Errorf("docs/protocol.md does not say %q", limits)
	}
}

// decodeExample also wants the example to have the fields that Postern itself would send.
func decodeExample[Message any](t *testing.T, text string) Message {
	t.Helper()
	message := decodeStrictly[Message](t, text)
	encoded, err := json.Marshal(message)
	noError(t, err)
	same(t, "an example, encoded again,", decodeStrictly[any](t, string(encoded)), decodeStrictly[any](t, text))
	return message
}

func TestThePagesExampleIsOneTrueRound(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```json\n(.*?)```").FindAllStringSubmatch(messagesPage(t), -1)
	if len(blocks) != 3 {
		t.Fatalf("the page has %d examples, not a beat, a reply and a beat", len(blocks))
	}
	for _, beat := range []string{blocks[0][1], blocks[2][1]} {
		_, err := wire.ParseBeat([]byte(beat))
		noError(t, err)
	}
	first, next := decodeExample[wire.Beat](t, blocks[0][1]), decodeExample[wire.Beat](t, blocks[2][1])
	reply := decodeExample[wire.Reply](t, blocks[1][1])
	push, target := reply.Pushes[0], next.Targets[0]
	same(t, "the reply's run and target", []string{reply.Run, push.Target}, []string{first.Run, first.Targets[0].Name})
	same(t, "the next beat's stamps", []wire.Stamp{target.Offered, target.Written}, []wire.Stamp{push.Stamp, push.Stamp})

	envelopes := readVectors[[]struct {
		Key hexBytes `json:"recipient_private_hex"`
	}](t, "vectors.json", "envelopes")
	node, err := seal.ParseIdentity(envelopes[0].Key)
	noError(t, err)
	values, err := node.OpenPush(&push)
	noError(t, err)
	same(t, "the pushed value", string(values["app/DB_PASSWORD"].Expose()), "correct horse")
}
