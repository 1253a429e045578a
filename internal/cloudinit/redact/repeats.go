package redact

import "strings"

// Short texts are alike by chance. These are the lengths from which they count as repeated.
const (
	minRun   = 4 // of whole words of a line, or of a whole word of a document
	minPiece = 6 // of what is a part of a word in both
)

// A view is a line as it is, or with an encoding undone.
type view struct {
	text   string
	line   int
	origin func(span) span // where a span of text is in the line
}

func viewsOf(lines []string) (views []view) {
	for i, line := range lines {
		views = append(views, view{line, i, func(s span) span { return s }})
		var offsets []int
		if plain := unescape(line, func(offset int) { offsets = append(offsets, offset) }); plain != line {
			views = append(views, view{plain, i, func(s span) span { return span{offsets[s.start], offsets[s.end]} }})
		}
		for token := range spansOf(line, inBase64) {
			if plain := fromBase64(token.of(line)); len(plain) >= minPiece && !isCommon(token.of(line)) {
				views = append(views, view{strings.Join(strings.Fields(plain), " "), i, func(span) span { return token }})
			}
		}
	}
	return views
}

func (s *source) hideRepeats(lines []string) []string {
	views := viewsOf(lines)
	var joined strings.Builder
	for _, v := range views {
		joined.WriteString(v.text + "\n") // which ends every run
	}
	c := newComparison(joined.String(), s.names)
	for _, text := range s.texts {
		c.read(text)
	}
	for _, run := range c.index.shared() {
		c.judge(run)
	}
	for _, secret := range s.secrets {
		c.hideSecret(secret)
	}

	covers := make([]cover, len(lines))
	for i, line := range lines {
		covers[i] = make(cover, len(line))
	}
	rest := c.hidden
	for _, v := range views {
		for i, hidden := range rest[:len(v.text)] {
			if hidden {
				covers[v.line].mark(v.origin(span{i, i + 1}))
			}
		}
		rest = rest[len(v.text)+1:]
	}
	clean := make([]string, len(lines))
	for i, line := range lines {
		clean[i] = covers[i].replace(line)
	}
	return clean
}

// A comparison finds what to hide of a text.
type comparison struct {
	text             string
	index            *index
	names            names
	shortWords       map[string]bool // the documents' words below minPiece that the text contains
	harmless, hidden cover
}

func newComparison(text string, known names) *comparison {
	return &comparison{
		text: text, index: newIndex(text), names: known, shortWords: map[string]bool{},
		harmless: known.cover(text), hidden: make(cover, len(text)),
	}
}

func (c *comparison) read(document string) {
	c.index.compare(document)
	for s := range spansOf(document, inWord) {
		c.noteWord(s.of(document))
		if before, dashed := strings.CutSuffix(document[:s.start], "-"); dashed && (before == "" || !inWord(before[len(before)-1])) {
			c.noteWord(s.of(document)[1:]) // the value in `-pVALUE`
		}
	}
}

func (c *comparison) noteWord(word string) {
	if len(word) < minPiece && c.index.contains(word) {
		c.shortWords[word] = true
	}
}

// judge hides the whole of a run that is in the documents, unless all of it is harmless.
func (c *comparison) judge(run span) {
	run = c.trim(run)
	text := run.of(c.text)
	if len(text) < minRun && !c.hasWholeWord(text) {
		return
	}
	for term := range terms(text) {
		inText := span{run.start + term.start, run.start + term.end}
		// What is left of a longer term may have that one's joints at its ends.
		if !c.harmless.has(inText) && !c.names.has(strings.Trim(term.of(text), "-_./@")) {
			c.hidden.mark(run)
			return
		}
	}
}

// trim takes from the ends of a run the spaces, and the pieces of words that match by chance.
func (c *comparison) trim(run span) span {
	if run.start > 0 && inWord(c.text[run.start-1]) {
		piece := span{run.start, run.start}
		for piece.end < run.end && inWord(c.text[piece.end]) {
			piece.end++
		}
		if c.isChance(piece, run) {
			run.start = piece.end
		}
	}
	if inWord(c.text[run.end]) {
		piece := span{run.end, run.end}
		for piece.start > run.start && inWord(c.text[piece.start-1]) {
			piece.start--
		}
		if c.isChance(piece, run) {
			run.end = piece.start
		}
	}
	if text := run.of(c.text); strings.HasPrefix(text, ": ") || strings.HasPrefix(text, ", ") {
		run.start++
	}
	for run.start < run.end && c.text[run.start] == ' ' {
		run.start++
	}
	for run.start < run.end && c.text[run.end-1] == ' ' {
		run.end--
	}
	return run
}

// isChance reports whether a piece of a word, at an end of run, says nothing of the documents.
func (c *comparison) isChance(piece, run span) bool {
	if c.harmless.has(piece) {
		return true
	}
	if run.end-run.start >= minPiece && !strings.Contains(run.of(c.text), " ") || piece.end-piece.start >= minPiece {
		return false
	}
	text := piece.of(c.text)
	return len(text) < minRun || !c.shortWords[text] && !c.shortWords[text[1:]] && !c.shortWords[text[:len(text)-1]]
}

func (c *comparison) hasWholeWord(text string) bool {
	for word := range spansOf(text, inWord) {
		if c.shortWords[word.of(text)] {
			return true
		}
	}
	return false
}

// hideSecret hides each line of a secret wherever it is; a very short one only where it stands alone.
func (c *comparison) hideSecret(secret string) {
	for line := range strings.Lines(secret) {
		line = strings.ReplaceAll(strings.TrimSpace(line), "\t", " ")
		if line == "" || !c.index.contains(line) {
			continue
		}
		for from := 0; ; {
			i := strings.Index(c.text[from:], line)
			if i < 0 {
				break
			}
			at := span{from + i, from + i + len(line)}
			if len(line) >= minRun || (at.start == 0 || !inWord(c.text[at.start-1])) && !inWord(c.text[at.end]) {
				c.hidden.mark(at)
			}
			from = at.end
		}
	}
}
