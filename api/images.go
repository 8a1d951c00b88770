package api

import (
	"context"

	"ringside/wire"
)

type pinImageInput struct {
	AttemptPath
	Body wire.ImagePin
}

// pinImage only stores what nodes have resolved. The server never contacts a registry.
func (e *edge) pinImage(ctx context.Context, in *pinImageInput) (*body[wire.ImagePin], error) {
	return reply(e.server.Lifecycle.PinImage(ctx, in.Attempt, in.Body))
}
