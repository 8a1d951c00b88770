package lifecycle

import (
	"context"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// PinImage returns the digest that a run uses for a reference. If it has none yet, that is the proposed one.
func (m *Manager) PinImage(ctx context.Context, attemptID string, proposed wire.ImagePin) (wire.ImagePin, error) {
	pinned := wire.ImagePin{Reference: proposed.Reference}
	err := m.Store.Write(ctx, func(tx *store.Tx) error {
		w, err := loadAttempt(tx, attemptID)
		if err != nil {
			return err
		}
		image := imageOf(w.run, proposed.Reference)
		if image == nil {
			return spec.InvalidField("reference", "is one more than the %d images that a run may use", wire.MaxRunImages)
		}
		pinned.Digest = image.Digest
		if image.Digest != "" || proposed.Digest == "" {
			return nil
		}
		image.Digest = proposed.Digest
		pinned.Digest = proposed.Digest
		return tx.SaveRun(w.run)
	})
	return pinned, err
}

// imageOf finds a run's entry for a reference, or adds it. It is nil if the run has too many.
func imageOf(run *store.Run, reference string) *spec.RunImage {
	i := slices.IndexFunc(run.Images, func(image spec.RunImage) bool { return image.Reference == reference })
	if i >= 0 {
		return &run.Images[i]
	}
	if len(run.Images) >= wire.MaxRunImages {
		return nil
	}
	run.Images = append(run.Images, spec.RunImage{Reference: reference})
	return &run.Images[len(run.Images)-1]
}

// reportPulls shows one node's progress with each image until that node has it, and then the next one's that reports.
func (w *attemptWrite) reportPulls(node string, reported []spec.RunImage) error {
	if w.ended() || w.stopping() {
		return nil
	}
	changed := false
	for _, now := range reported {
		image := imageOf(w.run, now.Reference)
		if image == nil || image.Pull != nil && image.Pull.Node != node || samePull(image.Pull, now.Pull) {
			continue
		}
		image.Pull = now.Pull
		changed = true
	}
	if !changed {
		return nil
	}
	return w.tx.SaveRun(w.run)
}

func samePull(a, b *spec.ImagePull) bool { return a == b || a != nil && b != nil && *a == *b }

// forgetPulls drops what an earlier attempt's nodes reported.
func forgetPulls(run *store.Run) {
	for i := range run.Images {
		run.Images[i].Pull = nil
	}
}
