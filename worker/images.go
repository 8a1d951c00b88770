package worker

import (
	"context"
	"errors"

	"ringside/worker/container"
	"ringside/worker/images"
)

// openImages gives the node its cache of images and, if one works here, its Apptainer.
func (w *worker) openImages(ctx context.Context, config Config) error {
	apptainer, err := container.Find(ctx, w.node.Program.Name, w.node.Env)
	if err != nil && !errors.Is(err, container.ErrNotInstalled) {
		w.log.Warn("this node gets no run with an image", "error", err, "advice", "Run `ringside doctor`.")
	}
	w.node.Apptainer = apptainer
	w.node.Images, err = images.Open(images.Config{
		Dir:       w.node.Folder.Images(),
		MaxBytes:  int64(config.ImageCache),
		PlainHTTP: config.InsecureRegistries,
		Convert:   apptainer.Convert,
	})
	return err
}
