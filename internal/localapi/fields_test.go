package localapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAMisspeltFieldIsRefused(t *testing.T) {
	type care struct {
		DryRun bool `json:"dry_run,omitempty"`
	}
	for body, refused := range map[string]bool{`{"name": "a", "dry_run": true}`: false, `{}`: false, `{"name": "a", "dryrun": true}`: true} {
		var request struct {
			Name string `json:"name"`
			care
		}
		if err := decode(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), &request); (err != nil) != refused {
			t.Errorf("%s gives %v", body, err)
		}
	}
}

func TestAMalformedRequestIsToldWhyAndIsNotQuoted(t *testing.T) {
	type request struct {
		Values map[string][]byte `json:"values"`
		DryRun bool              `json:"dry_run"`
	}
	for _, c := range []struct {
		body string
		into any
		want string
	}{
		{" \n", new(request), "it is empty"},
		{"null\n", new(string), "it is null"},
		{`{"values": plum}`, new(request), "not JSON, at byte 11"},
		{`{"plum": 1}`, new(request), "unknown field"},
		{`{"dry_run": "plum"}`, new(request), "near byte 12 has the wrong type"},
		{`{"values": {"a": "plum1"}}`, new(request), "not base64"},
		{`{"dry_run": true, "dry_run": false}`, new(request), "same name twice"},
		{`{"values": {"plum": "YQ==", "plum": "Yg=="}}`, new(request), "same name twice"},
	} {
		err := decode(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(c.body)), c.into)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "plum") {
			t.Errorf("%s gives %v", c.body, err)
		}
	}
}
