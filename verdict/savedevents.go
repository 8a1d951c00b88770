package verdict

import (
	"slices"

	"ringside/formats/runlog"
	"ringside/formats/textfile"
	"ringside/formats/tfevents"
	"ringside/spec"
)

// ReadEventFiles judges one run's TensorBoard files, for the checks of a valid spec. It refuses files without scalars.
func ReadEventFiles(files []tfevents.SavedFile, s *spec.Spec) (*SavedLog, error) {
	saved := runlog.NewSaved(s)
	damaged, torn, err := tfevents.ReadSaved(files, saved.AddLogged)
	if err != nil {
		return nil, err
	}
	saved.Finish()
	if len(saved.Series) == 0 && len(damaged) > 0 {
		return nil, textfile.Problemf(0, "has no scalars that can be read: %s", damaged[0].Message)
	}
	if len(saved.Series) == 0 {
		return nil, textfile.Problemf(0, "has no scalars, and images, histograms and text are not read")
	}
	var warnings []spec.Cause
	if len(damaged) > 0 {
		warnings = append(warnings, spec.Cause{
			Code:     spec.CauseSeriesDropped,
			Evidence: "some of TensorBoard's values could not be read: " + damaged[0].Message,
			Advice:   "The other records were read. If the file is a copy, copy it again.",
		})
	}
	if saved.Dropped != nil {
		warnings = append(warnings, *saved.Dropped)
	}
	log := &SavedLog{
		Sweeps:   []spec.Sweep{},
		Series:   saved.Series,
		Warnings: spec.WithOrigins(warnings),
		Problems: slices.Concat(damaged, torn, saved.Problems),
		Last:     saved.Last,
	}
	if saved.Nonfinite != nil {
		log.Cause = saved.Nonfinite.WithOrigin()
	}
	return log, nil
}
