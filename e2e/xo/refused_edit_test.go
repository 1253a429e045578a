package xo_test

import "testing"

func TestARefusedEditDoesNotBlockADestroy(t *testing.T) {
	s := newSite(t, options{})
	s.config(x()).Apply()
	w := s.config(x("10737418240", "8589934592"))
	w.PlanFails("cannot shrink")
	w.Destroy()
}
