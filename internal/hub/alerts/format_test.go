package alerts

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"postern/internal/hub/config"
)

func TestNodeTextStaysTextInSlack(t *testing.T) {
	body, _ := encode(config.Slack, []Notice{{Status: firing, Condition: Condition{Class: Attention, Message: "<!channel> <https://x|y> & @all"}}})
	var message struct{ Text string }
	if err := json.Unmarshal(body, &message); err != nil {
		t.Fatal(err)
	}
	if want := "ATTENTION: &lt;!channel&gt; &lt;https://x|y&gt; &amp; @\u200ball"; message.Text != want {
		t.Errorf("the text is %q", message.Text)
	}
}

func TestLongestBatchFitsNtfy(t *testing.T) {
	longest := Notice{Status: firing, Condition: Condition{Class: Outage, Message: strings.Repeat("€", 500)}}
	body, header := encode(config.Ntfy, slices.Repeat([]Notice{longest}, batchSize(config.Ntfy)))
	if len(body) > 4096 || !utf8.Valid(body) || header.Get("Priority") != "high" {
		t.Errorf("%d bytes, valid: %t, with %v", len(body), utf8.Valid(body), header)
	}
}
