package tasklink

import (
	"net"
	"testing"
)

func TestOnlyATaskWithTheStepsKeyIsGreeted(t *testing.T) {
	seed := NewSeed()
	for name, taskSeed := range map[string][]byte{"same": seed, "other": NewSeed()} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		srunKey, _ := NewKey(seed)
		taskKey, _ := NewKey(taskSeed)
		taskKey.config.VerifyConnection = nil // So that it is srun that has to refuse.
		go func() {
			if conn, err := taskKey.Dial(t.Context(), listener.Addr().String(), 7); err == nil {
				_, _ = conn.Receive()
				conn.Drop()
			}
		}()
		accepted, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer accepted.Close()
		_, task, err := srunKey.Greet(t.Context(), accepted)
		if greeted := err == nil && task == 7; greeted != (name == "same") {
			t.Errorf("the %s key gives task %d and the error %v", name, task, err)
		}
	}
}
