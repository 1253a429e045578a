package diag_test

import (
	"errors"
	"fmt"
	"testing"

	"firstboot/internal/diag"
)

func TestSpelling(t *testing.T) {
	const text = "Raise " + diag.BootTimeout + ", or use " + diag.Documents + "."
	for want, spelling := range map[string]diag.Spelling{
		"Raise the first boot's timeout, or use custom documents.": nil,
		"Raise --timeout, or use custom documents.":                {diag.BootTimeout: "--timeout"},
		"Raise $1, or use user_data.":                              {diag.BootTimeout: "$1", diag.Documents: "user_data"},
	} {
		if got := spelling.Text(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRefusalKeepsTheErrorsAndTheirCodes(t *testing.T) {
	missing := diag.Errorf("Not found", "No pool %s.", "db").About("pool")
	missing.Code = diag.Missing
	warning := diag.Warningf("Slow", "")
	if err := diag.Refusal([]diag.Message{warning}); err != nil {
		t.Errorf("a warning refused: %v", err)
	}
	err := fmt.Errorf("planning: %w", diag.Refusal([]diag.Message{warning, diag.Errorf("Too small", "Grow it."), missing}))
	if want := "planning: Too small. Grow it.\nNot found. No pool db."; err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
	if found, ok := diag.Find(err, diag.Missing); !ok || found != missing {
		t.Errorf("found %+v", found)
	}
	if _, ok := diag.Find(errors.Join(err, errors.New("other")), diag.FirstBoot); ok {
		t.Error("found a code that no message has")
	}
}
