package wire

// StandstillKeys is the rendezvous key, with a rank appended, of that rank's [Standstill].
const StandstillKeys = "standstill/"

// Standstill is the position of a built-in rank that has made no collective call for a while. It is zero once the rank moves again.
type Standstill struct {
	Calls  int64  `json:"calls"` // that it has started
	Last   string `json:"last"`  // the latest one's kind, or "none"
	Inside bool   `json:"inside"`
}
