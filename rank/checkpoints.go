package rank

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"ringside/spec"
	"ringside/wire"
)

// checkpoints is the server's checkpoint store, reached through the worker.
type checkpoints struct {
	client http.Client // without a timeout, since a file may be large
	// patience is how long the worker or the server may be unreachable. The other ranks time out after it.
	patience time.Duration
}

func newCheckpoints(socket *workerSocket, patience time.Duration) *checkpoints {
	return &checkpoints{client: http.Client{Transport: socket.client.Transport}, patience: patience}
}

// do makes one request, and passes the body of a successful response to read.
func (c *checkpoints) do(ctx context.Context, method, route string, query url.Values, body io.Reader, size int64, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://worker"+wire.CheckpointPath+route+"?"+query.Encode(), body)
	if err != nil {
		return err
	}
	request.ContentLength = size
	response, err := c.client.Do(request)
	if err != nil {
		return errNoAnswer(err)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return read(answerBody{response.Body})
	}
	answer, _ := io.ReadAll(response.Body) // the status is enough to go on
	switch err := refusal(response.StatusCode, answer); {
	case response.StatusCode >= http.StatusInternalServerError:
		return transientError{err}
	case response.StatusCode == http.StatusNotFound && method == http.MethodGet:
		return fs.ErrNotExist
	case response.StatusCode == http.StatusConflict:
		return errAttemptEnded("before its checkpoint was stored")
	default:
		return &spec.Cause{Code: spec.CauseBadInput, Evidence: "checkpoints: " + err.Error(), Advice: "Check train.resume, or keep checkpoints in a train.checkpoint_dir."}
	}
}

// answerBody marks read errors as retryable, to tell a broken connection from the end of the file.
type answerBody struct{ io.Reader }

func (b answerBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = transientError{err}
	}
	return n, err
}

func ignore(io.Reader) error { return nil }

// Put streams the file, so that it is never entirely in memory. write runs on the
// caller's goroutine, which owns the device.
func (c *checkpoints) Put(ctx context.Context, step int, name string, size int64, write func(io.Writer) error) error {
	if size > wire.MaxArtifactBytes {
		return &spec.Cause{
			Code:     spec.CauseBadInput,
			Evidence: fmt.Sprintf("this rank's part of a checkpoint is %d MiB, and the server keeps files of up to %s", size>>20, spec.Size(wire.MaxArtifactBytes)),
			Advice:   "Set train.checkpoint_dir to a folder that the nodes share.",
		}
	}
	query := url.Values{"step": {strconv.Itoa(step)}, "name": {name}}
	return retry(ctx, c.patience, func() error {
		body, file := io.Pipe()
		sent := make(chan error)
		go func() {
			err := c.do(ctx, http.MethodPut, "", query, body, size, ignore)
			body.Close()
			sent <- err
		}()
		err := write(file)
		file.CloseWithError(err)
		if sendErr := <-sent; err == nil || errors.Is(err, io.ErrClosedPipe) && sendErr != nil {
			return sendErr
		}
		return err
	})
}

func (c *checkpoints) Publish(ctx context.Context, step, files int) error {
	query := url.Values{"step": {strconv.Itoa(step)}, "files": {strconv.Itoa(files)}}
	return retry(ctx, c.patience, func() error { return c.do(ctx, http.MethodPost, "", query, nil, 0, ignore) })
}

func (c *checkpoints) Get(ctx context.Context, otherRun, name string, read func(io.Reader) error) error {
	query := url.Values{"name": {name}}
	if otherRun != "" {
		query.Set("run", otherRun)
	}
	return retry(ctx, c.patience, func() error { return c.do(ctx, http.MethodGet, "/file", query, nil, 0, read) })
}
