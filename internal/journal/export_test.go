package journal

import "errors"

// Begin takes over the abandoned entry with this key and decodes it into
// progress, or starts a new one. That is how an engine begins a creation.
func (j *Journal) Begin(key string, progress any) (*Entry, error) {
	for _, marker := range j.Markers(key) {
		if entry, err := j.Resume(marker, progress); entry != nil || err != nil && !errors.Is(err, ErrHeld) {
			return entry, err
		}
	}
	return j.Start(key), nil
}
