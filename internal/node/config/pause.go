package config

import (
	"regexp"
	"slices"

	"postern/internal/tomlfile"
)

// An edit that cannot be read may have been meant to take a right from the hub: it may add approvers,
// narrow allow_checks or remove a target. So what runs on an older text than the one on disk is paused.
// It keeps its files, and does nothing new for the hub.

// WhyPaused is the reason that the hub is given.
const WhyPaused = "the node's config has an error, and the edit may forbid this: fix the config, and reload"

func (c *Node) pauseAll() {
	c.Paused = true
	for i := range c.Targets {
		c.Targets[i].Paused = true
	}
}

// pauseIfEdited is for a last good config. If only a template file is broken, nothing was edited.
func (c *Node) pauseIfEdited() {
	d, err := readDraft(c.Path)
	if err != nil || !c.SameText(&Node{source: sourceOf(d.main, d.dropIns)}) {
		c.pauseAll()
	}
}

var rotationTable = regexp.MustCompile(`\[\s*rotation`)

// pauseEditedDropIns takes the drop-ins as they are on disk, before any was replaced or left out.
func (c *Node) pauseEditedDropIns(onDisk []tomlfile.Source, used draft) {
	inForce := map[string]bool{c.Path: true}
	for _, old := range used.dropIns {
		now := onDisk[slices.IndexFunc(onDisk, func(s tomlfile.Source) bool { return s.Path == old.Path })]
		switch {
		case now.Err == nil && slices.Equal(now.Data, old.Data):
			inForce[old.Path] = true
		case mayHoldSettings(now), mayHoldSettings(old), rotationTable.Match(old.Data):
			c.pauseAll()
			return
		}
	}
	for i := range c.Targets {
		c.Targets[i].Paused = !inForce[c.Targets[i].File]
	}
}
