package spec

// Source is the way by which a script's values came.
type Source string

// The sources.
const (
	SourcePosted      Source = "posted"   // over REST
	SourceRecorded    Source = "recorded" // in RINGSIDE_METRICS
	SourcePattern     Source = "pattern"  // in lines that metrics_pattern matches
	SourceTrainer     Source = "trainer"  // Hugging Face's
	SourceLightning   Source = "lightning"
	SourceTensorBoard Source = "tensorboard"
	SourceMLflow      Source = "mlflow"
	SourceWandb       Source = "wandb"
	SourcePrinted     Source = "printed"
	SourceInferred    Source = "inferred" // in printed lines that state no step
	SourceBar         Source = "bar"      // in a progress bar
)

// Sources has them all, best first. When a name comes by several, only the best one counts.
var Sources = []Source{
	SourcePosted, SourceRecorded, SourcePattern,
	SourceTrainer, SourceLightning, SourceTensorBoard, SourceMLflow, SourceWandb,
	SourcePrinted, SourceBar, SourceInferred,
}

// IsLibrary reports whether the source is a library that scripts log to.
func (s Source) IsLibrary() bool {
	return s == SourceTrainer || s == SourceLightning || s == SourceTensorBoard || s == SourceMLflow || s == SourceWandb
}
