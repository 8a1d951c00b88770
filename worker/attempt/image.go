package attempt

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/images"
)

// imagesFolder, in an allocation's folder, has a link to each image that the allocation uses.
const imagesFolder = "images"

// errImagePending says that a process cannot be planned until its image is on the node. The allocation is woken then.
var errImagePending = errors.New("the image is being pulled")

// imagePulls is an allocation's requests for images.
type imagePulls struct {
	// byReference and the pulls in it are under the allocation's lock.
	byReference map[string]*imagePull
	// lastStep is the latest step that has asked for each reference. It is under that lock too.
	lastStep  map[string]int
	running   sync.WaitGroup
	preparing sync.Mutex // held while the folders for containers are made
}

type imagePull struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
	// shown is what the server is told. It is nil for a pull that is over, or has only just begun.
	shown *spec.ImagePull
}

func (p *imagePull) hasFailed() bool {
	select {
	case <-p.done:
		return p.err != nil
	default:
		return false
	}
}

func (a *Allocation) imageLink(reference string) string {
	return a.path(imagesFolder, fmt.Sprintf("%.8x.sif", sha256.Sum256([]byte(reference))))
}

// placeImage returns when the spec's image is on the node.
func (a *Allocation) placeImage(ctx context.Context, want *wire.Allocation, as *account) error {
	if want.Spec.Image == "" {
		return nil
	}
	if _, err := userMounts(want.Spec.Mounts, as); err != nil {
		return err
	}
	pull := a.pullImage(want, want.Spec.Image, as)
	select {
	case <-pull.done:
		return pull.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// readyImage returns the image's path, or [errImagePending].
func (a *Allocation) readyImage(want *wire.Allocation, reference string, as *account) (string, error) {
	link := a.imageLink(reference)
	if _, err := os.Lstat(link); err == nil && a.node.Apptainer != nil { // An earlier worker may have placed it.
		return link, nil
	}
	pull := a.pullImage(want, reference, as)
	select {
	case <-pull.done:
		if errors.Is(pull.err, context.Canceled) { // The allocation is stopping.
			return "", errImagePending
		}
		return link, pull.err
	default:
		return "", errImagePending
	}
}

// forgetFailedPull gives each new step a try of its own, since the registry may be back.
func (a *Allocation) forgetFailedPull(reference string, step int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if step <= a.pulls.lastStep[reference] {
		return
	}
	if a.pulls.lastStep == nil {
		a.pulls.lastStep = map[string]int{}
	}
	a.pulls.lastStep[reference] = step
	if pull := a.pulls.byReference[reference]; pull != nil && pull.hasFailed() {
		pull.cancel()
		delete(a.pulls.byReference, reference)
	}
}

// pullImage starts to get an image, unless the allocation has asked for it before.
func (a *Allocation) pullImage(want *wire.Allocation, reference string, as *account) *imagePull {
	a.mu.Lock()
	defer a.mu.Unlock()
	if pull := a.pulls.byReference[reference]; pull != nil {
		return pull
	}
	if a.pulls.byReference == nil {
		a.pulls.byReference = map[string]*imagePull{}
	}
	ctx, cancel := context.WithCancel(a.wanted)
	pull := &imagePull{cancel: cancel, done: make(chan struct{})}
	a.pulls.byReference[reference] = pull
	progress := &images.Progress{}
	a.pulls.running.Go(func() { a.showProgress(pull, progress, progressPause(want)) })
	a.pulls.running.Go(func() {
		pull.err = a.getImage(ctx, want, reference, as, progress)
		close(pull.done)
		a.changed.Raise()
	})
	return pull
}

func (a *Allocation) getImage(ctx context.Context, want *wire.Allocation, reference string, as *account, progress *images.Progress) error {
	if a.node.Apptainer == nil {
		return &spec.Cause{Code: spec.CauseMissingPath, Evidence: "the run uses an image, and this node has no working Apptainer",
			Advice: "Run `ringside doctor` on the node, or keep the run off it with exclude."}
	}
	if err := a.prepareContainers(want, as); err != nil {
		return err
	}
	return a.node.Images.Place(ctx, &images.Request{
		Image:   reference,
		User:    want.User,
		Login:   secretsOf(want)[want.Spec.ImageLoginFor(reference)],
		Account: as.credential(),
		Pin: func(ctx context.Context, digest string) (string, error) {
			return a.node.Server.PinImage(ctx, a.id, wire.ImagePin{Reference: reference, Digest: digest})
		},
		Link:     a.imageLink(reference),
		Progress: progress,
	})
}

// progressPause keeps a run's nodes to about 20 reports of progress a second, in all.
func progressPause(want *wire.Allocation) time.Duration {
	return max(time.Second, time.Duration(want.Spec.Nodes)*50*time.Millisecond)
}

func (a *Allocation) showProgress(pull *imagePull, progress *images.Progress, pause time.Duration) {
	show := func(now *spec.ImagePull) {
		if now != nil {
			now.Node = a.node.Name
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		pull.shown = now
		a.owner.StatusChanged()
	}
	ticks := time.Tick(pause)
	for {
		select {
		case <-ticks:
			show(progress.Now())
		case <-pull.done:
			show(nil)
			return
		}
	}
}

// imageStatus is what the server is told of the allocation's images. The caller holds the lock.
func (a *Allocation) imageStatus() (status []spec.RunImage) {
	for _, reference := range slices.Sorted(maps.Keys(a.pulls.byReference)) {
		status = append(status, spec.RunImage{Reference: reference, Pull: a.pulls.byReference[reference].shown})
	}
	return status
}

// endPulls cancels the pulls that are under way, and waits for them.
func (a *Allocation) endPulls() {
	a.mu.Lock()
	for _, pull := range a.pulls.byReference {
		pull.cancel()
	}
	a.mu.Unlock()
	a.pulls.running.Wait()
}

// releaseImages lets the cache evict the images of an allocation that has no process left.
func (a *Allocation) releaseImages() {
	if _, err := os.Lstat(a.path(imagesFolder)); err != nil {
		return
	}
	a.node.Images.Trim() // While the links exist, this marks the images as just used.
	a.node.deleteFolder(a.path(imagesFolder))
	a.node.Images.Trim()
}
