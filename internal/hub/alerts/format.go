package alerts

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"postern/internal/hub/config"
)

// batchSize is how many notices share a message. People get a burst as a few
// messages; eight of the longest stay within ntfy's 4,096 bytes.
func batchSize(format config.WebhookFormat) int {
	if format == config.JSON {
		return 1
	}
	return 8
}

var headlines = map[Class]string{Outage: "OUTAGE", Monitoring: "MONITORING PROBLEM", Attention: "ATTENTION"}

func (n Notice) line() string {
	const most = 480
	line := headlines[n.Class] + ": " + n.Message
	if n.Status == resolved {
		line = "RESOLVED: " + n.Message
	}
	return strings.ToValidUTF8(line[:min(len(line), most)], "")
}

// slackText keeps a node's text from becoming a link or a mention.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func encode(format config.WebhookFormat, notices []Notice) (body []byte, header http.Header) {
	lines := make([]string, len(notices))
	for i, n := range notices {
		lines[i] = n.line()
	}
	text := strings.Join(lines, "\n")
	var message any = notices[0]
	switch format {
	case config.Ntfy:
		header = http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Title": {"Postern"}}
		if slices.ContainsFunc(notices, func(n Notice) bool { return n.Class == Outage && n.Status == firing }) {
			header.Set("Priority", "high")
		}
		return []byte(text), header
	case config.Slack:
		// Mattermost and Discord find mentions in plain text too, unless a zero-width space breaks them.
		message = map[string]any{"text": strings.ReplaceAll(slackText.Replace(text), "@", "@\u200b"), "mrkdwn": false}
	case config.JSON:
	}
	body, _ = json.Marshal(message) // strings and a present time cannot fail
	return body, http.Header{"Content-Type": {"application/json"}}
}
