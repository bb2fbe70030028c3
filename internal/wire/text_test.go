package wire

import "testing"

func TestOnlyANodesOwnAdviceStaysInBackticks(t *testing.T) {
	for text, want := range map[string]string{
		"/a/`postern rm -r db` was changed: `postern retry` puts it back": "/a/'postern rm -r db' was changed: `postern retry` puts it back",
		"see `journalctl -u a@b\\x2d.service` or `postern-node status`":   "see `journalctl -u a@b\\x2d.service` or `postern-node status`",
		"run `journalctl -u a; reboot` or `postern retry --all`":          "run 'journalctl -u a; reboot' or 'postern retry --all'",
		"one ` alone\n": "one ' alone ",
	} {
		if got := printableReason(text); got != want {
			t.Errorf("%q becomes %q, not %q", text, got, want)
		}
	}
}
