package wire_test

import (
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"postern/internal/secret"
	"postern/internal/wire"
)

var secretive = regexp.MustCompile(`(?i)user|passw|pwd|secret|credential|token|login|^values?$|plaintext|content`)

// secretFields lists the fields under t that could carry a secret outside an envelope.
func secretFields(t reflect.Type, path string) (found []string) {
	if t == reflect.TypeFor[netip.Prefix]() {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return secretFields(t.Elem(), path)
	case reflect.Interface:
		return []string{path}
	case reflect.Struct:
		for field := range t.Fields() {
			tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			bytes := field.Type == reflect.TypeFor[[]byte]() && field.Name != "Envelope" && field.Name != "Signature"
			if bytes || secretive.MatchString(field.Name) || secretive.MatchString(tag) || field.Type == reflect.TypeFor[secret.Value]() {
				found = append(found, path+"."+field.Name)
			} else {
				found = append(found, secretFields(field.Type, path+"."+field.Name)...)
			}
		}
	}
	return found
}

func TestNoWireTypeHasAFieldForASecret(t *testing.T) {
	for _, message := range []any{wire.Beat{}, wire.Reply{}, wire.Enrollment{}, wire.Enrolled{}} {
		if found := secretFields(reflect.TypeOf(message), reflect.TypeOf(message).Name()); found != nil {
			t.Errorf("these could hold a secret: %v", found)
		}
	}
	type grown struct {
		Attempts []struct {
			wire.Probe
			User string
			P    string `json:"password"`
			Blob []byte
		}
	}
	if found := secretFields(reflect.TypeFor[grown](), ""); len(found) != 3 {
		t.Errorf("the control found %v", found)
	}
}
