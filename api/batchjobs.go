package api

import (
	"context"
	"net/http"

	"ringside/scheduler/batchjob"
	"ringside/spec"
)

const maxBatchJobBody = 8 << 20

func (e *edge) addBatchJobRoutes() {
	add(e, route{id: "submitBatchJob", method: http.MethodPost, path: "/batch-jobs", summary: "Submit a batch script with Slurm's options", status: http.StatusCreated,
		policy: policy{roles: writers, maxBody: maxBatchJobBody}}, e.submitBatchJob)
	add(e, route{id: "reviewBatchJob", method: http.MethodPost, path: "/batch-job-reviews", summary: "Check a batch script, and ask its nodes whether they share a folder",
		unaudited: true, policy: policy{roles: writers, maxBody: maxBatchJobBody}}, e.reviewBatchJob)
}

type submitBatchJobInput struct {
	Key  string `header:"Idempotency-Key" maxLength:"200" pattern:"^[ -~]*$" patternDescription:"printable ASCII" doc:"Repeating a request with the same key gives the same job."`
	Body spec.BatchJob
}

func (e *edge) submitBatchJob(ctx context.Context, in *submitBatchJobInput) (*body[spec.SubmittedBatchJob], error) {
	plan, err := e.planBatchJob(ctx, in.Body)
	if err != nil {
		return nil, err
	}
	return reply(e.server.SubmitBatchJob(ctx, callOf(ctx).token.UserName, plan, in.Key))
}

func (e *edge) reviewBatchJob(ctx context.Context, in *body[spec.BatchJobDraft]) (*body[spec.BatchJobReview], error) {
	plan, err := e.planBatchJob(ctx, in.Body.BatchJob)
	if err != nil {
		return nil, err
	}
	return reply(e.server.ReviewBatchJob(ctx, callOf(ctx).token.UserName, plan, in.Body.Marker))
}

func (e *edge) planBatchJob(ctx context.Context, request spec.BatchJob) (*batchjob.Plan, error) {
	call := callOf(ctx)
	secret, _ := bearerToken(call.request)
	plan, err := e.server.PlanBatchJob(ctx, call.token.UserName, secret, request)
	if err != nil {
		return nil, err
	}
	_, err = e.server.Prepare(ctx, call.token, spec.Draft{Documents: []*spec.Document{plan.Document}})
	return plan, err
}
