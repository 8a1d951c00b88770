package ranktable

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"ringside/formats/internal/sample"
)

func TestRealTables(t *testing.T) {
	sample.Corpus(t, "rank-tables", sample.Saved, func(t *testing.T, r io.Reader, want struct{ Servers, Ranks int }) {
		table, err := Read(r)
		ranks := 0
		for _, s := range table.Servers {
			ranks += len(s.Devices)
		}
		if err != nil || len(table.Servers) != want.Servers || ranks != want.Ranks {
			t.Errorf("got %v, %v; want %v", table, err, want)
		}
	})
}

func TestFormsAndFaults(t *testing.T) {
	one := func(devices string) string {
		return "{\"server_list\": [{\"server_id\": \"a\", \"device\": [\n" + devices + "]}]}"
	}
	for text, want := range map[string]string{
		one(`{"device_id": 3, "rank_id": 1}, {"device_id": "5", "rank_id": "0"}`): "{[{a [{5 0 } {3 1 }]}]}",
		`{"group_list": [{"instance_list": [{"server_id": "a", "devices": [{"device_id": "0", "device_ip": "x"}]},
			{"server_id": "a", "devices": [{"device_id": "1"}]}]}]}`: "{[{a [{0 0 x} {1 1 }]}]}",
		one("{\"device_id\": 0, \"rank_id\": 0},\n{\"device_id\": 1, \"rank_id\": 0}"): "line 3: rank 0 is given twice",
		one(`{"device_id": 0, "rank_id": 0}, {"device_id": 0, "rank_id": 1}`):          "device 0 of a is given twice",
		one(`{"device_id": 0, "rank_id": 1}`):                                          "no rank 0",
		one(`{"device_id": 0}`):                                                        "line 2: device_id",
		one(`{"device_id": 0},`):                                                       "line 2: is not JSON",
		`{"status": "initializing"}`:                                                   "not whole yet",
		`{"server_count": "2", "server_list": [{}]}`:                                   "but 1 are listed",
		`{"server_list": 3}`:                                                           "server_list cannot be a JSON number",
		`{"server_list": [{"server_id": "a", "device": [{"device_id": 0, "rank_id": 0}, {"device_id": 1, "rank_id": 2}]},
			{"server_id": "b", "device": [{"device_id": 0, "rank_id": 1}]}]}`: "in a row",
	} {
		table, err := readInRankOrder(text)
		if got := fmt.Sprint(table, err); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func readInRankOrder(text string) (Table, error) {
	table, err := Read(strings.NewReader(text))
	if err != nil {
		return table, err
	}
	return table.InRankOrder()
}

func FuzzWhatIsReadCanBeWrittenAndReadAgain(f *testing.F) {
	f.Add(Table{[]Server{{"a", []Device{{0, 1, "x"}}}, {"b", []Device{{4, 0, ""}}}}}.Encode())
	f.Fuzz(func(t *testing.T, text []byte) {
		first, err := Read(bytes.NewReader(text))
		if err != nil {
			return
		}
		_, _ = first.InRankOrder()
		if second, err := Read(bytes.NewReader(first.Encode())); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%v became %v, %v", first, second, err)
		}
	})
}
