package wire

// ImagePath is the route, below [AttemptPath], at which a run's nodes agree on an image's digest.
//
//	POST /image    takes an [ImagePin]; answers the [ImagePin] that holds for the run
//
// The first digest that any node proposes for a reference holds for all of the run's attempts. A request
// with no digest only asks. It may be repeated.
const ImagePath = "/image"

// MaxRunImages bounds the references that one run may use.
const MaxRunImages = 64

// ImagePin ties a reference to a digest.
type ImagePin struct {
	Reference string `json:"reference" maxLength:"1000"`
	Digest    string `json:"digest,omitempty" pattern:"^sha256:[0-9a-f]{64}$"`
}
