// Package ranktable reads and writes the rank tables of Ascend's HCCL.
package ranktable

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"ringside/formats/textfile"
)

// Table is the servers of a run, in the file's order.
type Table struct {
	Servers []Server `json:"servers"`
}

// Server is one machine.
type Server struct {
	ID      string   `json:"id"` // its address, usually
	Devices []Device `json:"devices"`
}

// Device is one rank.
type Device struct {
	ID      int    `json:"device_id"`
	Rank    int    `json:"rank"`
	Address string `json:"address,omitempty"`
}

// The file's own shapes, in which every number is a string. The older form lists instances in groups.
type (
	file struct {
		Version     word     `json:"version"`
		ServerCount word     `json:"server_count"`
		Servers     []server `json:"server_list"`
		Groups      []struct {
			Instances []server `json:"instance_list"`
		} `json:"group_list,omitempty"`
		Status string `json:"status"`
	}
	server struct {
		ID      word     `json:"server_id"`
		Device  []device `json:"device"`
		Devices []device `json:"devices,omitempty"`
		Rank    word     `json:"rank_id,omitempty"`
	}
	device struct {
		ID      word   `json:"device_id"`
		Address string `json:"device_ip,omitempty"`
		Rank    word   `json:"rank_id"`
	}
	// word is a string, which people also write as a bare number.
	word string
)

func (w *word) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(w))
	}
	*w = word(data)
	return nil
}

// Read reads a rank table. What is wrong with it is a [*textfile.Problem].
func Read(r io.Reader) (Table, error) {
	text, err := textfile.ReadAll(r, 64<<20)
	if err != nil {
		return Table{}, err
	}
	var f file
	if err := json.Unmarshal(text, &f); err != nil {
		if syntax, is := errors.AsType[*json.SyntaxError](err); is {
			return Table{}, textfile.Problemf(lineAt(text, syntax.Offset), "is not JSON: %v", err)
		}
		mismatch, _ := errors.AsType[*json.UnmarshalTypeError](err)
		mismatch = cmp.Or(mismatch, &json.UnmarshalTypeError{})
		return Table{}, textfile.Problemf(lineAt(text, mismatch.Offset), "%s cannot be a JSON %s", cmp.Or(mismatch.Field, "a rank table"), mismatch.Value)
	}
	servers := f.Servers
	for _, group := range f.Groups {
		servers = append(servers, group.Instances...)
	}
	b := builder{text: text, ranks: map[int]bool{}}
	switch {
	case f.Status != "" && f.Status != "completed":
		return Table{}, textfile.Problemf(b.lineOf("status", 0), "status is %.40q, so the table is not whole yet; it must be \"completed\"", f.Status)
	case len(servers) == 0:
		return Table{}, textfile.Problemf(0, "lists no server; a rank table has a server_list or a group_list")
	case f.Servers != nil && f.ServerCount != "" && string(f.ServerCount) != strconv.Itoa(len(servers)):
		return Table{}, textfile.Problemf(b.lineOf("server_count", 0), "server_count is %.20s, but %d are listed", f.ServerCount, len(servers))
	}
	for i, s := range servers {
		if err := b.add(i, s, f.Servers == nil); err != nil {
			return Table{}, err
		}
	}
	for rank := range len(b.ranks) {
		if !b.ranks[rank] {
			return Table{}, textfile.Problemf(0, "has %d devices but no rank %d; ranks count from 0 with no gap", len(b.ranks), rank)
		}
	}
	return b.Table, nil
}

type builder struct {
	Table
	text  []byte
	ranks map[int]bool
}

// add adds the file's nth server. In the older form, one machine may be several instances, and ranks may be left out.
func (b *builder) add(n int, s server, older bool) error {
	devices := slices.Concat(s.Device, s.Devices)
	if s.ID == "" || len(devices) == 0 {
		return textfile.Problemf(b.lineOf("server_id", n), "server %d needs a server_id and at least one device", n+1)
	}
	place := slices.IndexFunc(b.Servers, func(other Server) bool { return older && other.ID == string(s.ID) })
	if place < 0 {
		place = len(b.Servers)
		b.Servers = append(b.Servers, Server{ID: string(s.ID)})
	}
	for _, d := range devices {
		if len(devices) == 1 {
			d.Rank = cmp.Or(d.Rank, s.Rank)
		}
		if older {
			d.Rank = cmp.Or(d.Rank, word(strconv.Itoa(len(b.ranks))))
		}
		id, badID := strconv.Atoi(strings.TrimSpace(string(d.ID)))
		rank, badRank := strconv.Atoi(strings.TrimSpace(string(d.Rank)))
		problem := func(format string, args ...any) error {
			return textfile.Problemf(b.lineOf("device_id", len(b.ranks)), format, args...)
		}
		switch {
		case badID != nil || badRank != nil || id < 0 || rank < 0:
			return problem("device_id %.20q and rank_id %.20q must both be whole numbers from 0", d.ID, d.Rank)
		case b.ranks[rank]:
			return problem("rank %d is given twice", rank)
		case slices.ContainsFunc(b.Servers[place].Devices, func(other Device) bool { return other.ID == id }):
			return problem("device %d of %.60s is given twice", id, s.ID)
		}
		b.ranks[rank] = true
		b.Servers[place].Devices = append(b.Servers[place].Devices, Device{id, rank, d.Address})
	}
	return nil
}

// lineOf is the line of a key's nth appearance, from 0; or 0 if it has none.
func (b *builder) lineOf(key string, n int) int {
	parts := bytes.SplitN(b.text, []byte(`"`+key+`"`), n+2)
	if len(parts) < n+2 {
		return 0
	}
	return lineAt(b.text, int64(len(b.text)-len(parts[n+1])))
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(max(offset-1, 0), int64(len(text)))], []byte("\n"))
}

// InRankOrder sorts servers and devices by rank. It fails unless each server's ranks follow one another.
func (t Table) InRankOrder() (Table, error) {
	var sorted Table
	for _, s := range t.Servers {
		s.Devices = slices.SortedFunc(slices.Values(s.Devices), func(a, b Device) int { return a.Rank - b.Rank })
		if first, last := s.Devices[0].Rank, s.Devices[len(s.Devices)-1].Rank; last-first >= len(s.Devices) {
			return Table{}, textfile.Problemf(0, "other servers have ranks between %d and %d of %.60s; number each server's ranks in a row", first, last, s.ID)
		}
		sorted.Servers = append(sorted.Servers, s)
	}
	slices.SortFunc(sorted.Servers, func(a, b Server) int { return a.Devices[0].Rank - b.Devices[0].Rank })
	return sorted, nil
}

// Encode writes the table in version 1.0.
func (t Table) Encode() []byte {
	number := func(n int) word { return word(strconv.Itoa(n)) }
	f := file{Version: "1.0", ServerCount: number(len(t.Servers)), Status: "completed"}
	for _, s := range t.Servers {
		written := server{ID: word(s.ID)}
		for _, d := range s.Devices {
			written.Device = append(written.Device, device{number(d.ID), d.Address, number(d.Rank)})
		}
		f.Servers = append(f.Servers, written)
	}
	text, _ := json.MarshalIndent(f, "", "  ") // it holds only strings
	return append(text, '\n')
}
