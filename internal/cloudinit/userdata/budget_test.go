package userdata

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/seed"
)

const (
	configHeader = "#cloud-config\n"
	budgetWords  = "limit of 64 MiB"
)

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// archiveOf repeats a part by aliases.
func archiveOf(part string, times int) string {
	return "#cloud-config-archive\n- &p " + strconv.Quote(part) + "\n" + strings.Repeat("- *p\n", times-1)
}

func multipartOf(part string, times int) string {
	return "Content-Type: multipart/mixed; boundary=B\nMIME-Version: 1.0\n\n" + strings.Repeat("--B\n\n"+part+"\n", times)
}

// withAliases is sound, and costs about a third of the budget.
var withAliases = configHeader + "runcmd:\n- &a [" + strings.Repeat("x,", 400) + "]\n" + strings.Repeat("- *a\n", 300)

func oversized() map[string]string {
	return map[string]string{
		"aliases to a part with aliases": archiveOf(withAliases, 5000),
		"MIME parts with aliases":        multipartOf(withAliases, 4),
		"archives in MIME parts":         multipartOf(archiveOf(withAliases, 2), 2),
		"templates with aliases":         multipartOf(jinjaHeader+"\n"+withAliases, 4),
		"gzip of one long list":          zipped(configHeader + "runcmd: [" + strings.Repeat("1,", 7<<20) + "]"),
		"tokens that are no nodes":       configHeader + "- [" + strings.Repeat(`"" `, 1<<20),
		"lines":                          "#include\n" + strings.Repeat("\n", 3<<20),
		"MIME fields":                    "MIME-Version: 1.0\n" + strings.Repeat("a:\n", 3<<20),
		"Jinja tags":                     jinjaHeader + "\n#!/bin/sh\n" + strings.Repeat("{{}}", 1<<20),
		"JSON patch":                     "#cloud-config-jsonp\n[" + strings.Repeat("{},", 1<<20) + "{}]",
		"archive entries":                "#cloud-config-archive\n" + strings.Repeat("- a\n", 70_000),
		"parts that are parsed again":    multipartOf(configHeader+"a: ["+strings.Repeat("'a'#\n,", 400)+"]", 20),
		"a tag prefix": configHeader + "%TAG !a! " + strings.Repeat("a", 1<<20) +
			"\n---\na: [" + strings.Repeat("!a!b 1,", 2000) + "]",
		"merges of merges": configHeader + "a: " + strings.Repeat("{<<: ", 90) +
			"{" + numbered("k%d: 1,", 25_000) + strings.Repeat("}", 91),
	}
}

func TestOneBudgetCoversADocument(t *testing.T) {
	for name, text := range oversized() {
		t.Run(name, func(t *testing.T) {
			fs := Check(UserData, []byte(text))
			if len(fs) != 1 || gravest(fs) != "error" || !strings.Contains(fs[0].Problem, budgetWords) {
				t.Errorf("findings: %.500q", fs)
			}
		})
	}
}

func TestEveryReaderKeepsToTheBudget(t *testing.T) {
	for times, within := range map[int]bool{2: true, 4: false} {
		d := seed.Documents{UserData: []byte(multipartOf(withAliases, times))}
		_, contentsRead := ContentsOf(d)
		_, secretsRead := Secrets(d)
		_, err := Compose(d, Settings{Name: "web1"})
		for reader, read := range map[string]bool{
			"Review": Review("user_data", UserData, d.UserData) == nil, "Locate": Locate(d, "runcmd", 2) != "",
			"ContentsOf": contentsRead, "Secrets": secretsRead, "Compose": err == nil,
		} {
			if read != within {
				t.Errorf("%s reads %d parts: %t", reader, times, read)
			}
		}
	}
	list := "a: [" + strings.Repeat("1,", 1<<20) + "]"
	sample{MetaData, list, "error", budgetWords}.check(t)
	sample{NetworkConfig, list, "error", budgetWords}.check(t)
}

func TestFindingsCountAgainstTheBudget(t *testing.T) {
	fs := Check(UserData, []byte(archiveOf(configHeader+strings.Repeat("hostname: a\n", 500), 40)))
	if !fs[0].isOverBudget() || !strings.Contains(fs[1].Problem, "is repeated") {
		t.Errorf("findings: %.500q", fs)
	}
}

func TestLargeSoundDocumentsAreWithinTheBudget(t *testing.T) {
	for _, text := range []string{
		configHeader + "write_files:\n- path: /a\n  encoding: b64\n  content: |\n" +
			strings.Repeat("    "+strings.Repeat("A", 76)+"\n", 200_000),
		configHeader + "write_files:\n" +
			numbered("- path: /etc/app/%d.conf\n  permissions: '0644'\n  content: |\n    listen = 127.0.0.1:8080\n", 20_000),
		multipartOf(configHeader+"runcmd: [a]", maxParts),
	} {
		sample{UserData, text, "ok", ""}.check(t)
	}
}

func TestFindingsComeInTheOrderOfTheText(t *testing.T) {
	part := configHeader + numbered("unknown%d: 1\n", 18) + "users: [{nme: a, shel: b, sudo: 1}]\nruncmd: [a: b]\nunknown3: 2\n"
	document := []byte(multipartOf(part, 2))
	first := Check(UserData, document)
	inOrder := slices.IsSortedFunc(first, func(a, b Finding) int {
		return slices.Compare([]int{int(a.Part[len(a.Part)-1]), a.Line, a.Column}, []int{int(b.Part[len(b.Part)-1]), b.Line, b.Column})
	})
	if len(first) < 40 || !inOrder {
		t.Fatalf("findings: %q", first)
	}
	for _, s := range append(corpus(t), sample{text: string(document)}) {
		want := Check(s.kind, []byte(s.text))
		for range 5 {
			if got := Check(s.kind, []byte(s.text)); !slices.Equal(got, want) {
				t.Fatalf("%s\ngives %q\nthen  %q", s.text, want, got)
			}
		}
	}
}
