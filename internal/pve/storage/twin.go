package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"firstboot/internal/fingerprint"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// Proxmox imports no disk from iso content for a token, and no file can be read back or copied. So a disk image
// that is stored as iso gets a twin in import content, from the same source. Whoever has the file's id finds the twin by name.

// ErrNoImportRoute is a node on which no twin can be stored.
var ErrNoImportRoute = errors.New("it has no place in import content")

// twins is where those of one file may be.
type twins struct {
	node, volume string
	survey       *cluster.Survey
}

func (f *Files) twinsOf(ctx context.Context, node, volume string) (twins, error) {
	survey, err := f.Survey(ctx)
	if err == nil {
		err = f.SurveyRoutes(ctx, survey, node)
	}
	return twins{node, volume, survey}, err
}

// id is the same on all nodes that see the same file.
func (t twins) id() string { return placeOf(t.node, t.survey.Storages[Of(t.volume)]) + "/" + t.volume }

func (t twins) stem() string { return "twin-" + stemOf(path.Base(t.volume)) }

// family begins the key of every twin that the file has had.
func (t twins) family() string { return fingerprint.Of(t.id())[:keyLength/2] }

// name follows the file's mark, so that a file that was written again never passes for the old one.
func (t twins) name(file Stored) stagedName {
	return stagedName{t.stem(), []string{t.family() + fingerprint.Of(file.Mark())[:keyLength/2]}}
}

func (t twins) storages() []string {
	return slices.DeleteFunc(t.survey.StoragesWith(t.node, "import"), func(name string) bool {
		return !t.survey.Storages[name].TakesFiles() || t.survey.Storages[name].Inactive
	})
}

// route prefers the file's own storage.
func (t twins) route() (Route, error) {
	route, err := ImportRoute(t.survey, t.node)
	if err != nil {
		return route, fmt.Errorf("%w: %w", ErrNoImportRoute, err)
	}
	if own := t.survey.Storages[Of(t.volume)]; own.Holds("import") && own.Rights["Datastore.AllocateTemplate"] {
		route.Storage = own
	}
	return route, nil
}

// LooksLikeDiskImage goes by the names of the file and of its source.
func (file File) LooksLikeDiskImage() bool {
	isImage := func(name string) bool {
		name = strings.ToLower(unpackedName(name))
		return FormatOf(name) != "" || path.Ext(name) == ".img"
	}
	isFromISO := strings.EqualFold(path.Ext(unpackedName(file.Source.Name())), ".iso")
	return file.Content == "iso" && file.Source.Packing != "lzo" && (isImage(file.Source.Name()) || isImage(file.Name) && !isFromISO)
}

// Twin returns that of a file, or "".
func (f *Files) Twin(ctx context.Context, node string, file Stored) (string, error) {
	t, err := f.twinsOf(ctx, node, file.VolID)
	if err != nil {
		return "", f.Unreachable(file.VolID, err)
	}
	twin, err := f.findStaged(ctx, node, t.name(file), t.storages()...)
	return twin, f.Unreachable(file.VolID, err)
}

// ExpectTwin tells the plans of this run's guests that a file is about to get its twin.
func (f *Files) ExpectTwin(ctx context.Context, file File) error {
	t, err := f.twinsOf(ctx, file.Node, file.Volume())
	if err == nil {
		_, err = t.route()
	}
	if err == nil {
		f.sources.Store(t.id(), file.Source)
	}
	return err
}

// MakeTwin returns the twin of a file that is stored, and makes it if it is missing.
func (f *Files) MakeTwin(ctx context.Context, file File) (string, error) {
	return f.makeOwnTwin(ctx, file, nil)
}

func (f *Files) makeOwnTwin(ctx context.Context, file File, loaded *payload) (string, error) {
	ctx, cancel := file.Limit(ctx)
	defer cancel()
	return f.makeTwin(ctx, file.Node, file.Volume(), &file.Source, loaded)
}

// twinForGuest can also make one, of a file that this run has stored: so an ISO that boots as a disk is copied only if one asks.
func (f *Files) twinForGuest(ctx context.Context, node, volume string) (string, error) {
	return f.makeTwin(ctx, node, volume, nil, nil)
}

// makeTwin takes the payload, if that is at hand and needs no unpacking.
func (f *Files) makeTwin(ctx context.Context, node, volume string, source *Source, loaded *payload) (string, error) {
	t, err := f.twinsOf(ctx, node, volume)
	if err != nil {
		return "", err
	}
	file, err := f.Look(ctx, node, volume)
	if err != nil {
		return "", err
	} else if file.VolID == "" {
		return "", fmt.Errorf("there is no %s on node %s", volume, node)
	}
	if twin, err := f.findStaged(ctx, node, t.name(file), t.storages()...); twin != "" || err != nil {
		return twin, err
	}
	route, err := t.route()
	if err != nil {
		return "", fmt.Errorf("%s cannot become a disk, since %w", volume, err)
	}
	if known, ok := f.sources.Load(t.id()); ok && source == nil {
		source = new(known.(Source))
	}
	if source == nil {
		return "", fmt.Errorf("%s has no twin in import content. %s", volume, twinAdvice)
	}
	if loaded != nil {
		if _, isPacked := packingOf(loaded.head()); !isPacked {
			return f.stagePayload(ctx, node, route, t.name(file), *source, loaded)
		}
	}
	twin, err := f.stage(ctx, node, route, t.name(file), *source)
	if err == nil {
		err = f.checkTwin(ctx, node, file, twin, *source)
	}
	if err != nil {
		return "", err
	}
	return twin, nil
}

// checkTwin takes back one whose source has changed since the file was stored, as far as lengths show.
func (f *Files) checkTwin(ctx context.Context, node string, file Stored, twin string, source Source) error {
	made, err := f.Look(ctx, node, twin)
	if isStoredPacked := source.isPacked() && source.Packing == ""; err != nil || made.Size == file.Size || isStoredPacked {
		return err
	}
	changed := fmt.Errorf("%s now gives %d bytes, and %s has %d: replace the file, so that it and its twin are alike",
		source, made.Size, file.VolID, file.Size)
	return errors.Join(changed, f.delete(ctx, node, twin))
}

const twinAdvice = "A token cannot import a disk from iso content. Set importable = true on the file or download_file that stores it, " +
	"or give the image's URL or a file of import content."

// StagingAdvice says what to do about what SurveyImage did not find.
func StagingAdvice(image string) string {
	if ContentOf(image) == "iso" {
		return twinAdvice
	}
	return "An image is an http or https URL, a volume id such as \"local:import/debian-13.qcow2\", or the path of a file on this machine."
}

// Unstaged is the key in a Survey's Missing for an image that cannot be staged: a local file, or the twin of a file that is there.
func Unstaged(image string) string {
	if ContentOf(image) == "iso" {
		return "a twin of " + image + " in import content"
	}
	return "the local file " + strings.TrimPrefix(image, LocalImage)
}

// SurveyImage notes what is missing of an image for which IsStaged holds.
func (f *Files) SurveyImage(ctx context.Context, survey *cluster.Survey, node, image string) error {
	if local, isLocal := strings.CutPrefix(image, LocalImage); isLocal {
		_, err := os.Stat(local)
		survey.Missing[Unstaged(image)] = err != nil
	}
	if ContentOf(image) != "iso" || survey.Missing[image] || !survey.Nodes[node] || survey.StorageProblem(node, Of(image), "iso") != "" {
		return nil
	}
	if _, isExpected := f.sources.Load(twins{node, image, survey}.id()); isExpected {
		return nil
	}
	file, err := f.findFile(ctx, node, image)
	if err != nil {
		return f.Explain(err)
	}
	twin, err := f.Twin(ctx, node, file)
	survey.Missing[Unstaged(image)] = twin == ""
	return err
}

// DeleteTwins deletes every twin that a file has had, whole or not, on each node that sees the file.
func (f *Files) DeleteTwins(ctx context.Context, node, volume string) error {
	survey, err := f.Survey(ctx)
	if err != nil {
		return err
	}
	nodes := []string{node}
	if survey.Storages[Of(volume)].Shared {
		nodes = slices.DeleteFunc(slices.Sorted(maps.Keys(survey.Nodes)), func(name string) bool { return !survey.Nodes[name] })
	}
	for _, node := range nodes {
		t, err := f.twinsOf(ctx, node, volume)
		if err != nil {
			return err
		}
		for _, storage := range t.storages() {
			files, err := f.Volumes(ctx, time.Now(), node, storage, pveapi.Params{"content": "import"})
			for _, twin := range files {
				if strings.HasPrefix(path.Base(twin), t.stem()+"-"+t.family()) && stagedForm.MatchString(twin) {
					err = errors.Join(err, f.delete(ctx, node, twin))
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
