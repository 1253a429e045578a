// Package journal notes each VM that is being created, so that the run after a
// kill can find it. An entry is only a lead: the marker on the VM is the
// authority to resume. So a journal that is missing or cannot be written is no error.
package journal

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// Version is the highest that an entry's field "version" may have.
const Version = 2

// ErrHeld means that a live run has the entry.
var ErrHeld = errors.New("a live run holds the journal's entry")

// Journal is a directory with a file for each creation. It is safe for
// concurrent use, by several processes too.
type Journal struct {
	dir  string
	open sync.Map // marker -> *Entry, for all that this process has held
	// resumed holds the ids given to NoteResumed.
	resumed sync.Map
}

// New returns the journal in dir. With no dir, nothing outlives the process.
func New(dir string) *Journal { return &Journal{dir: dir} }

// Entry is one creation. No other caller can hold it until it is closed.
type Entry struct {
	// Marker is the random text that the VM carries until it is finished.
	Marker string
	// Resumed is set when an earlier run left the entry.
	Resumed bool

	path string
	// lock is nil where the directory cannot be written.
	lock *flock.Flock
}

// Start opens a new entry, which leaves no trace until it is saved. The key says what is being created, and where.
func (j *Journal) Start(key string) *Entry {
	entry, _ := j.hold(prefixOf(key), strings.ToLower(rand.Text())) // nobody holds a new marker
	return entry
}

// Markers lists the entries with this key, or with "" all of them.
func (j *Journal) Markers(key string) []string {
	var markers []string
	for _, name := range j.names() {
		if _, marker, ok := strings.Cut(name, "-"); ok && (key == "" || strings.HasPrefix(name, prefixOf(key))) {
			markers = append(markers, marker)
		}
	}
	return markers
}

// Resume takes over the abandoned entry with this marker. It returns nil when there is none.
func (j *Journal) Resume(marker string, progress any) (*Entry, error) {
	prefix, found := j.find(marker)
	if !found {
		return nil, nil
	}
	entry, err := j.hold(prefix, marker)
	if err != nil {
		return nil, err
	}
	switch err := read(entry.path, progress); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		// Its owner finished just now, or is another account.
		entry.Close()
		return nil, nil
	case err != nil:
		entry.Close()
		return nil, err
	}
	entry.Resumed = true
	return entry, nil
}

// Peek decodes an entry without taking it, and reports whether it could.
func (j *Journal) Peek(marker string, progress any) bool {
	prefix, found := j.find(marker)
	return found && read(filepath.Join(j.dir, prefix+marker+".json"), progress) == nil
}

func read(path string, progress any) error {
	var header struct{ Version int }
	data, err := os.ReadFile(path)
	if err == nil && json.Unmarshal(data, &header) == nil && header.Version > Version {
		return fmt.Errorf("a newer firstboot wrote %s (version %d), which notes an interrupted creation: upgrade this one",
			path, header.Version)
	}
	if err == nil {
		err = json.Unmarshal(data, progress)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s, which notes an interrupted creation; delete the file to start afresh: %w", path, err)
	}
	return nil
}

// Knows reports whether the marker belongs to a creation in this journal.
func (j *Journal) Knows(marker string) bool {
	_, found := j.find(marker)
	return found || j.Opened(marker) != nil
}

// Opened returns the entry with this marker that this process holds or has held, or nil.
func (j *Journal) Opened(marker string) *Entry {
	stored, _ := j.open.Load(marker)
	entry, _ := stored.(*Entry)
	return entry
}

// NoteResumed remembers, for as long as this process lives, that it took up the VM with this id.
func (j *Journal) NoteResumed(id string) { j.resumed.Store(id, true) }

// HasResumed reports whether NoteResumed was given the id.
func (j *Journal) HasResumed(id string) bool {
	_, resumed := j.resumed.Load(id)
	return resumed
}

func prefixOf(key string) string { return fmt.Sprintf("%.8x-", sha256.Sum256([]byte(key))) }

func (j *Journal) find(marker string) (prefix string, found bool) {
	for _, name := range j.names() {
		if strings.HasSuffix(name, "-"+marker) {
			return strings.TrimSuffix(name, marker), true
		}
	}
	return "", false
}

func (j *Journal) names() []string {
	files, _ := os.ReadDir(j.dir) // one that cannot be read is an empty one
	var names []string
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".json"); ok {
			names = append(names, name)
		}
	}
	return names
}

func (j *Journal) hold(prefix, marker string) (*Entry, error) {
	entry := &Entry{Marker: marker}
	if j.dir != "" {
		base := filepath.Join(j.dir, prefix+marker)
		entry.path = base + ".json"
		_ = os.MkdirAll(j.dir, 0o700) // a failure shows in the lock
		lock := flock.New(base + ".lock")
		if locked, err := lock.TryLock(); locked {
			entry.lock = lock
		} else if err == nil {
			return nil, ErrHeld
		}
	}
	j.open.Store(marker, entry)
	return entry, nil
}

// Save notes the progress, which must hold nothing derived from a secret.
// It fails only if that cannot be encoded.
func (e *Entry) Save(progress any) error {
	data, err := json.Marshal(progress)
	if err != nil || e.lock == nil {
		return err
	}
	if part := e.path + ".part"; os.WriteFile(part, data, 0o600) != nil || os.Rename(part, e.path) != nil {
		_ = os.Remove(part) // it may never have been made
	}
	return nil
}

// Finish removes the entry, once the VM is tracked elsewhere or does not exist. It always
// returns nil: an entry that cannot be removed leads to no VM with its marker.
func (e *Entry) Finish() error {
	if e.lock != nil {
		_ = os.Remove(e.path)
		e.Close()
	}
	return nil
}

// Close lets go of the entry, leaving what was saved for a later run.
func (e *Entry) Close() {
	if e.lock == nil {
		return
	}
	if _, err := os.Stat(e.path); errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(e.lock.Path()) // an empty lock file left behind is harmless
	}
	_ = e.lock.Close() // the lock ends with the process at the latest
}
