// Goclient submits a training run, prints its loss as it comes, and says how it ended.
//
//	RINGSIDE_TOKEN=... go run ./examples/goclient
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"ringside/client"
	"ringside/spec"
)

func main() {
	if err := train(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func train(ctx context.Context) error {
	c, err := client.New(client.Config{Server: os.Getenv("RINGSIDE_SERVER"), Token: os.Getenv("RINGSIDE_TOKEN")})
	if err != nil {
		return err
	}
	defer c.Close()

	run, err := c.Submit(ctx, spec.Spec{Kind: spec.KindTrain, Nodes: 2, Train: &spec.Train{Model: "repeated_mlp", Steps: 20}})
	if err != nil {
		return err
	}
	run, err = c.Follow(ctx, run.ID, run.Cursor, client.Follower{Metrics: printLoss})
	if err != nil {
		return err
	}
	if run.Cause != nil {
		return fmt.Errorf("%s. %s", run.Reason, run.Cause.Advice)
	}
	fmt.Println("run", run.ID, run.State)
	return nil
}

func printLoss(metrics spec.Metrics) error {
	for _, series := range metrics.Series {
		for _, point := range series.Points {
			if series.Name == spec.SeriesLoss {
				fmt.Printf("step %d: loss %.4f\n", point.Step, point.Value)
			}
		}
	}
	return nil
}
