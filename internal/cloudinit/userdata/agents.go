package userdata

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// An agent is the program in a guest that reads the seed.
type agent int

const (
	cloudInitAgent agent = iota
	talos
	ignition // with Afterburn, which reads the other files
	cloudbaseInit
)

// ForAnotherAgent reports whether user-data is meant for Talos, Ignition or
// cloudbase-init. Such a document is neither checked nor added to.
func ForAnotherAgent(userData []byte) bool {
	text, _ := unwrap(userData)
	parts, _ := new(budget).cut(text)
	return agentFor(parts) != cloudInitAgent
}

var (
	windowsScript = regexp.MustCompile(`(?i)\A\s*(#ps1(_sysnative|_x86)?\s|rem cmd\s|<powershell>|<script>)`)
	talosVersion  = regexp.MustCompile(`(?m)(^|[{,]\s*)["']?(version|apiVersion)["']?\s*:\s*["']?v1alpha1\b`)
)

// agentFor returns the agent that user-data is written for.
func agentFor(parts []part) agent {
	if slices.ContainsFunc(parts, func(p part) bool { return windowsScript.MatchString(p.content) }) {
		return cloudbaseInit
	}
	if len(parts) != 1 || parts[0].mediaType != typeUnknown {
		return cloudInitAgent
	}
	var config struct{ Ignition *struct{} }
	switch {
	case json.Unmarshal([]byte(parts[0].content), &config) == nil && config.Ignition != nil:
		return ignition
	case strings.Contains(parts[0].content, "v1alpha1") && talosVersion.MatchString(parts[0].content):
		return talos
	}
	return cloudInitAgent
}
