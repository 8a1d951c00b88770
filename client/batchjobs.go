package client

import (
	"context"
	"crypto/rand"
	"net/http"

	"ringside/spec"
)

// SubmitBatchJob queues a batch script with Slurm's options.
func (c *Client) SubmitBatchJob(ctx context.Context, job spec.BatchJob) (spec.SubmittedBatchJob, error) {
	return post[spec.SubmittedBatchJob](ctx, c, "/batch-jobs", http.Header{"Idempotency-Key": {rand.Text()}}, job)
}

// ReviewBatchJob says what would become of a batch job, and submits nothing.
func (c *Client) ReviewBatchJob(ctx context.Context, draft spec.BatchJobDraft) (spec.BatchJobReview, error) {
	return post[spec.BatchJobReview](ctx, c, "/batch-job-reviews", nil, draft)
}
