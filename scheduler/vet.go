package scheduler

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"ringside/spec"
	"ringside/store"
)

// Every refusal that depends on what is stored is made here, for a submission and for a review alike.

// Vet finds the faults for which a user's stages would be refused now, as a [spec.Invalid]. It stores nothing.
func (s *Scheduler) Vet(ctx context.Context, user string, stages []spec.Stage) error {
	return s.Store.View(ctx, func(r store.Reader) error {
		_, err := vetStages(r, user, stages, make([]int64, len(stages)), nil)
		return err
	})
}

// vettedStage is what has to be stored of a stage that may be submitted.
type vettedStage struct {
	template     spec.Spec
	dependencies map[store.Dependency]bool
	conditions   map[spec.Condition]bool
	culprit      string // why it can never start, or empty
}

// vetStages reports the faults of all the stages together. ids are those of the stages, and groupID is their group's, or nil.
func vetStages(r store.Reader, user string, stages []spec.Stage, ids []int64, groupID *int64) ([]vettedStage, error) {
	var faults spec.Invalid
	vetted := make([]vettedStage, len(stages))
	for i, stage := range stages {
		template, specErr := vetSpec(r, user, stage.Document)
		dependencies, culprit, dependenciesErr := findDependencies(r, stage, ids)
		conditions, unmeetable, conditionsErr := findConditions(r, user, stage, groupID)
		if err := faults.GatherAll(specErr, dependenciesErr, conditionsErr); err != nil {
			return nil, err
		}
		vetted[i] = vettedStage{template: template, dependencies: dependencies, conditions: conditions, culprit: cmp.Or(culprit, unmeetable)}
	}
	return vetted, faults.ByLine().Err()
}

// vetSpec checks all of a spec but its after, and returns it under its user's limit.
func vetSpec(r store.Reader, user string, doc *spec.Document) (spec.Spec, error) {
	var faults spec.Invalid
	for _, in := range doc.Spec.Inputs() {
		if err := faults.Gather(checkInput(r, doc, in)); err != nil {
			return spec.Spec{}, err
		}
	}
	capped, limitErr := Capped(r, user, doc)
	_, envErr := findSubmitEnv(r, user, doc)
	if err := faults.GatherAll(checkResume(r, doc), limitErr, envErr); err != nil {
		return spec.Spec{}, err
	}
	return capped, faults.ByLine().Err()
}

// checkInput makes sure that the nodes will be able to get a file that the spec names.
func checkInput(r store.Reader, doc *spec.Document, in spec.Input) error {
	if in.Path.IsRelative() {
		return doc.Errorf(in.Field, "%q is a relative path, which the server cannot read; upload the file with POST /api/v1/blobs "+
			"and give its ref, or give an absolute path on the nodes", *in.Path)
	}
	if !in.Path.IsBlob() {
		return nil
	}
	_, err := r.Blob(string(*in.Path))
	if errors.Is(err, store.ErrNotFound) {
		return doc.Errorf(in.Field, "names a blob that this server does not have; upload the file with POST /api/v1/blobs")
	}
	return err
}

// ResumedRun finds the run whose checkpoint a spec needs from the server. It is nil if the spec needs none.
// A checkpoint in a checkpoint_dir outlives its run, so only the nodes can tell whether it is there.
func ResumedRun(r store.Reader, s *spec.Spec) (*store.Run, error) {
	train := s.Train
	if train == nil || train.Resume == "" || train.CheckpointDir != "" || strings.HasPrefix(train.Resume, "/") {
		return nil, nil
	}
	id, err := store.ParseRunID(train.Resume)
	if err != nil {
		return nil, err
	}
	return r.Run(id)
}

func checkResume(r store.Reader, doc *spec.Document) error {
	_, err := ResumedRun(r, &doc.Spec)
	if errors.Is(err, store.ErrNotFound) {
		return doc.Errorf("train.resume", "names run %.40s, which does not exist or has been deleted; "+
			"name another, or give the absolute path of its folder in a checkpoint_dir", doc.Spec.Train.Resume)
	}
	return err
}
