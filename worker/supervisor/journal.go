package supervisor

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"ringside/worker/proc"
	"ringside/worker/wake"
)

// finishTimeout bounds how long a finished supervisor waits for the worker to hear of it.
const finishTimeout = time.Second

// journal keeps the records, in a file and for the worker that is connected.
// Adding one never waits for the worker. Nothing is synced: the processes that
// the file describes don't outlive the page cache either.
type journal struct {
	mu      sync.Mutex
	file    *os.File
	torn    bool // the last write failed, perhaps within a line
	records []Record
	written map[int]bool // processes with output that the worker has not been told of
	stepped map[int]bool // the same for the probes' steps
	feeding chan struct{}

	news   wake.Signal
	closed chan struct{}
}

func newJournal() *journal {
	return &journal{written: map[int]bool{}, stepped: map[int]bool{}, news: wake.New(), closed: make(chan struct{})}
}

func (j *journal) open(dir string) error {
	self, err := proc.Find(os.Getpid())
	if err != nil {
		return err
	}
	j.file, err = os.OpenFile(filepath.Join(dir, journalFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return j.append(Record{Header: &Header{Version: Version, Boot: proc.BootID(), Supervisor: self.ID}})
}

// add appends a record. The worker gets it even if the disk is full.
func (j *journal) add(r Record) {
	if err := j.append(r); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

func (j *journal) append(r Record) error {
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.torn {
		line = append([]byte{'\n'}, line...)
	}
	_, err = j.file.Write(append(line, '\n'))
	j.torn = err != nil
	j.records = append(j.records, r)
	j.news.Raise()
	return err
}

func (j *journal) wrote(process int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.written[process] = true
	j.news.Raise()
}

func (j *journal) probed(process int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stepped[process] = true
	j.news.Raise()
}

// finish adds the last record, and gives a connected worker time to get it.
func (j *journal) finish() {
	j.add(Record{Finished: true})
	j.mu.Lock()
	feeding := j.feeding
	j.mu.Unlock()
	select {
	case <-feeding:
	case <-time.After(finishTimeout):
	}
}

// close stops serving the allocation.
func (j *journal) close(listener net.Listener) {
	close(j.closed)
	_ = errors.Join(listener.Close(), j.file.Close()) // nothing is buffered
}

// serve talks to one worker after another, until the journal is closed. It
// closes orders if the first leaves without giving one, since then nothing runs
// and nobody may come back.
func (j *journal) serve(listener net.Listener, orders chan<- Order) {
	ordered := false
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors
			continue
		}
		hungUp := make(chan struct{})
		feeding := make(chan struct{})
		j.mu.Lock()
		j.feeding = feeding
		j.mu.Unlock()
		go func() {
			defer close(feeding)
			j.feed(conn, hungUp)
		}()
		decoder := json.NewDecoder(conn)
		for {
			var order Order
			if decoder.Decode(&order) != nil {
				break
			}
			ordered = true
			select {
			case orders <- order:
			case <-j.closed:
			}
		}
		close(hungUp)
		conn.Close()
		<-feeding
		if !ordered {
			close(orders)
			return
		}
	}
}

// feed sends every record, and then the news as they come.
func (j *journal) feed(conn net.Conn, hungUp <-chan struct{}) {
	out := bufio.NewWriter(conn)
	encoder := json.NewEncoder(out)
	sent := 0
	for {
		j.mu.Lock()
		records := j.records[sent:]
		written := slices.Collect(maps.Keys(j.written))
		clear(j.written)
		stepped := slices.Collect(maps.Keys(j.stepped))
		clear(j.stepped)
		j.mu.Unlock()
		if len(written) > 0 {
			_ = encoder.Encode(Record{Wrote: written}) // Flush reports any error
		}
		if len(stepped) > 0 {
			_ = encoder.Encode(Record{Probed: stepped})
		}
		for _, r := range records {
			_ = encoder.Encode(r)
		}
		sent += len(records)
		if out.Flush() != nil {
			return
		}
		if len(records) > 0 && records[len(records)-1].Finished {
			return
		}
		select {
		case <-j.news:
		case <-hungUp:
			return
		}
	}
}

// readJournal returns the records of the supervisor in dir, and none if it never got an order.
func readJournal(dir string) ([]Record, error) {
	journal, err := os.ReadFile(filepath.Join(dir, journalFile))
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	var records []Record
	for line := range bytes.Lines(journal) {
		var r Record
		if json.Unmarshal(line, &r) != nil {
			continue // torn by a crash or a full disk
		}
		if r.Header != nil && r.Header.Version > Version {
			return nil, fmt.Errorf("%s was written by a newer ringside (format %d, and this one reads %d); run that version",
				dir, r.Header.Version, Version)
		}
		records = append(records, r)
	}
	return records, nil
}
