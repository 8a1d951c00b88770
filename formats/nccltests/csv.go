package nccltests

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"ringside/formats/csvcell"
	"ringside/spec"
)

var csvColumns = strings.Fields(`sweep attempt collective ranks transport library network gpudirect size count type redop root
	out_of_place_time_us out_of_place_algbw out_of_place_busbw out_of_place_wrong
	in_place_time_us in_place_algbw in_place_busbw in_place_wrong pass`)

// WriteCSV writes one record for each row of the sweeps. What is not known is empty.
func WriteCSV(w io.Writer, sweeps []spec.Sweep) error {
	out := csv.NewWriter(w)
	if err := out.Write(csvColumns); err != nil {
		return err
	}
	for _, s := range sweeps {
		passes := s.Passes()
		for i, row := range s.Rows {
			record := []string{
				cell(&s.Index), cell(known(s.Attempt)), textCell(s.Collective), cell(s.Ranks),
				textCell(s.Transport), textCell(s.Library), textCell(s.Network), cell(s.GPUDirect),
				cell(&row.Size), cell(&row.Count), textCell(row.Type), textCell(row.RedOp), cell(row.Root),
			}
			for _, m := range []*spec.Measurement{row.OutOfPlace, row.InPlace} {
				if m == nil {
					record = append(record, "", "", "", "")
				} else {
					record = append(record, floatCell(m.TimeUS), floatCell(m.AlgBW), busBWCell(m), cell(m.Wrong))
				}
			}
			record = append(record, cell(&passes[i]))
			if err := out.Write(record); err != nil {
				return err
			}
		}
	}
	out.Flush()
	return out.Error()
}

func cell[T int | int64 | bool](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func busBWCell(m *spec.Measurement) string {
	if !m.HasBusBW() {
		return ""
	}
	return floatCell(m.BusBW)
}

func floatCell(f spec.Float) string {
	text := strconv.FormatFloat(float64(f), 'f', -1, 64)
	if !f.IsFinite() {
		return textCell(new(strings.TrimPrefix(text, "+")))
	}
	return text
}

func textCell(text *string) string { return csvcell.Text(valueOr(text, "")) }
