package redact

import (
	"iter"
	"strings"
	"unicode/utf8"
)

// spansOf yields the longest spans of text whose bytes are all inside a class.
func spansOf(text string, inside func(byte) bool) iter.Seq[span] {
	return func(yield func(span) bool) {
		for end := 0; end < len(text); end++ {
			start := end
			for end < len(text) && inside(text[end]) {
				end++
			}
			if start < end && !yield(span{start, end}) {
				return
			}
		}
	}
}

func (s span) of(text string) string { return text[s.start:s.end] }

func isAlphanumeric(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9'
}

// inWord is the class of letters and digits. Text is matched by such words.
func inWord(b byte) bool { return isAlphanumeric(b) || b >= utf8.RuneSelf }

func inChunk(b byte) bool { return b > ' ' }

// terms yields what is judged as harmless or not: the text between spaces and
// the punctuation of messages. So `not-found!1` is one term, and an unknown one.
func terms(text string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for s := range spansOf(text, func(b byte) bool { return inChunk(b) && strings.IndexByte("\"'`()[]{}<>,;:=|", b) < 0 }) {
			s.end = s.start + len(strings.TrimRight(s.of(text), ".!?"))
			term := s.of(text)
			if strings.HasPrefix(term, "‘") {
				s.start += len("‘")
			}
			if strings.HasSuffix(term, "’") {
				s.end -= len("’")
			}
			if s.start < s.end && !yield(s) {
				return
			}
		}
	}
}
