package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"ringside/client"
	"ringside/spec"
)

// Run a spec from a file, with the files that it names, and read its checks.
func Example() {
	ctx := context.Background()
	c := must(client.New(client.Config{Server: os.Getenv("RINGSIDE_SERVER"), Token: os.Getenv("RINGSIDE_TOKEN")}))
	doc := must(spec.Parse(must(os.ReadFile("job.yaml"))))
	if err := c.UploadInputs(ctx, doc, "."); err != nil {
		log.Fatal(err)
	}
	run := must(c.Wait(ctx, must(c.Submit(ctx, doc.Spec)).ID))
	for _, check := range run.Checks {
		fmt.Println(check.Passed, check.Name, check.Detail)
	}
}

// Load the nodes, and then hear of every change to them with none missed.
func ExampleClient_Stream() {
	ctx := context.Background()
	c := must(client.New(client.Config{Token: os.Getenv("RINGSIDE_TOKEN")}))
	for frame, err := range c.Stream(ctx, "", must(c.Nodes(ctx)).Cursor) {
		if must(frame, err).Type == spec.FrameNode {
			fmt.Printf("%s\n", frame.Data)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
