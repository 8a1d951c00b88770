package scale

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"ringside/internal/testcluster"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/uplink"
)

const gpusPerNode = 8

// simulated is workers that speak the real protocol over real sockets, and start nothing.
type simulated struct {
	server *uplink.Server
	// reconciled counts the connections that have had an assignment.
	reconciled atomic.Int64
}

func (s *simulated) work(ctx context.Context, number int) {
	hello := wire.Hello{Protocol: wire.Version, Name: fmt.Sprint("node-", number), WorkerID: fmt.Sprint(number), Version: "simulated",
		Address: fmt.Sprintf("10.0.%d.%d", number/256, number%256), Device: spec.DeviceCUDA, Slots: gpusPerNode,
		Labels: map[string]string{"rack": fmt.Sprint(number / 32), "gpu_model": "simulated"}}
	for i := range gpusPerNode {
		hello.Devices = append(hello.Devices, spec.Device{Index: i, Name: "simulated", UUID: fmt.Sprintf("GPU-%032d", number*gpusPerNode+i), BusID: "00000000:10:00.0"})
	}
	for backoff := (uplink.Backoff{}); backoff.Wait(ctx) == nil; {
		if conn, err := s.server.Connect(ctx); err == nil {
			s.converse(ctx, conn, hello)
			backoff = uplink.Backoff{}
		}
	}
}

func (s *simulated) converse(ctx context.Context, conn *websocket.Conn, hello wire.Hello) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for answer, first := (wire.FromWorker{Hello: &hello}), true; conn.WriteJSON(answer) == nil; {
		// Only what is needed is decoded, since these workers share the server's cores.
		var message struct {
			Assignment *struct {
				Allocations []struct {
					AttemptID string `json:"attempt_id"`
					Stop      bool
					Processes []wire.ProcessStatus
				}
			}
		}
		if conn.ReadJSON(&message) != nil {
			return
		}
		if answer = (wire.FromWorker{}); message.Assignment == nil { // a heartbeat answers the server's
			continue
		}
		answer.Report = &wire.Report{}
		for _, allocation := range message.Assignment.Allocations {
			for i := range allocation.Processes {
				if allocation.Processes[i].PID = 1000 + i; allocation.Stop {
					allocation.Processes[i].Exit = &wire.Exit{Code: 143, Stopped: true, At: time.Now()}
				}
			}
			answer.Report.Allocations = append(answer.Report.Allocations, wire.AllocationStatus{AttemptID: allocation.AttemptID, Processes: allocation.Processes, Done: allocation.Stop})
		}
		if first {
			first = false
			s.reconciled.Add(1)
		}
	}
}

func simulate(c *testcluster.Cluster, nodes int) *simulated {
	s := &simulated{server: testcluster.Must(uplink.New(c.URL, testcluster.WorkerToken, nil))(c.T)}
	for number := range nodes {
		go s.work(c.T.Context(), number+1)
	}
	return s
}
