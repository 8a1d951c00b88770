package cli

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) submitCommand() *cobra.Command {
	var s submission
	return a.submitting(&cobra.Command{
		Use:   "submit FILE",
		Short: "Submit a spec or a suite, and follow its runs",
		Long: "Submit a spec in YAML or JSON, or - for standard input, and follow its run.\n\n" +
			"Several YAML documents, or a matrix, make a group that the server keeps. All its runs\n" +
			"must succeed. With no after and no matrix they run in order, and their output is shown.\n" +
			"Files that it names by a relative path are uploaded. Ctrl-C cancels the run or the group.",
		Example: "  ringside submit examples/train.yaml --set train.steps=500",
		Args:    takes("a spec file"),
	}, &s, func(cmd *cobra.Command, c *client.Client, args []string) error {
		docs, err := readSuite(args[0], s.overrides...)
		if err != nil {
			return err
		}
		// The server checks this too, but only after the uploads.
		if _, err := spec.NewSuite(docs); err != nil {
			return invalidIn(args[0], err)
		}
		if err := uploadInputs(cmd.Context(), c, docs, args[0]); err != nil {
			return err
		}
		s.file = args[0]
		return a.start(cmd.Context(), c, &s, docs...)
	})
}

// uploadInputs uploads what a file's specs name by a path relative to that file.
func uploadInputs(ctx context.Context, c *client.Client, docs []*spec.Document, file string) error {
	for _, doc := range docs {
		if err := c.UploadInputs(ctx, doc, filepath.Dir(file)); err != nil {
			return invalidIn(file, err)
		}
	}
	return nil
}
