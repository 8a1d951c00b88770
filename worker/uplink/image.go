package uplink

import (
	"context"

	"ringside/wire"
)

// PinImage proposes a digest for an image, unless that is empty, and returns the one that holds for the run, if any.
func (s *Server) PinImage(ctx context.Context, attemptID string, proposed wire.ImagePin) (digest string, err error) {
	var pinned wire.ImagePin
	err = s.post(ctx, s.base+wire.AttemptPath(attemptID)+wire.ImagePath, proposed, &pinned)
	return pinned.Digest, err
}
